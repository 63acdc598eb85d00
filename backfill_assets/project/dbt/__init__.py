"""A compiled dbt project, read as sources, models and checks. dbt itself is never imported or run."""
