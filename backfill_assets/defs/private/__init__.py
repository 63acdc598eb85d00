"""Every use of Dagster's private API. Nothing outside this package imports `dagster._*`, and a test says so."""
