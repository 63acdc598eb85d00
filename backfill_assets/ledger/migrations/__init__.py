"""Alembic migrations between stored formats."""
