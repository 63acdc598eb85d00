def marked(project, file="warehouse.duckdb"):
    """The days of January that a reader sees as incomplete."""
    return [day.day for (day,) in project.rows("FROM ops.incomplete_days ORDER BY day", file)]
