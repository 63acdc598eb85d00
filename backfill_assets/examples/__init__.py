"""Ordinary projects that `backfill init` copies. The engine knows nothing of them."""
