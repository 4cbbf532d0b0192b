"""NumPy's random streams."""
