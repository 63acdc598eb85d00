"""Sources that are fetched by day window, from a database, a function or Iceberg, and then land as files do."""
