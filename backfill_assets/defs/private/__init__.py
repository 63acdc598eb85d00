"""Every import of Dagster's private modules. On a version that is not tested, only team features load any of it."""
