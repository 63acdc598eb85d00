"""What the user declares: settings, models, and the logic made from them."""
