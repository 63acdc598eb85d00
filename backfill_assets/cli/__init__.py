"""The `backfill` command."""
