"""Step 4: judge a candidate. Everything here returns findings."""
