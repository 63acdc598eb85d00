"""Step 3: compute the versions that a recipe needs."""
