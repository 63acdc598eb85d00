"""The SQL database that records batches, versions, backfills and releases."""
