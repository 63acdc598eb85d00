"""The orders example."""
