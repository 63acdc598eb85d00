"""Looking after what is stored: verify, repair, the replay drill, and clean-up."""
