"""A first project, written from a profile of the files that it will read."""
