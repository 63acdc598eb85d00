"""Publishing to Iceberg. `releases.py` has the steps in order. Only `target.py` can be imported without the extra."""
