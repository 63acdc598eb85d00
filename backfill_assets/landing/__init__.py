"""Step 1: keep each delivery, read it, and note which days it touches."""
