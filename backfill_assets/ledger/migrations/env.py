"""Alembic's entry point. It runs inside the transaction that `Ledger` has opened."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="ledger_format", render_as_batch=True
)
context.run_migrations()
