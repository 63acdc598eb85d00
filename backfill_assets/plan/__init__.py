"""Step 2: edit the recipe, and find the days that the edit reaches."""
