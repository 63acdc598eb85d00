"""Backfills as releases."""
