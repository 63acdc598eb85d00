"""What moved, why, and who agreed."""
