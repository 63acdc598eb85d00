"""The Dagster side: assets, jobs, schedules and history."""
