"""The use cases: each takes a backfill down the steps. Only this package changes a backfill's state."""
