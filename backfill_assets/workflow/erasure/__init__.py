"""Erasure: rewrite the deliveries, then every version that came from them. `applying.py` has the steps in order."""
