"""Sources that are fetched by day window, from a database or a function, and then land as files do."""
