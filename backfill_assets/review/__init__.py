"""The review app: where owners read what waits for them, and decide. `app.py` lists its pages."""
