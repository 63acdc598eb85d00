"""Step 5: gate, publish, and the decisions that people take."""
