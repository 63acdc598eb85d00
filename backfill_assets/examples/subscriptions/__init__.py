"""A subscription company's reporting: windows, history from CDC, mapping tables and a pandas model."""
