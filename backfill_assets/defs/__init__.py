"""The Dagster project. Start at `definitions.py`."""
