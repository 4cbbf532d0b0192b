"""NumPy's manual, by chapter. A chapter imports only earlier ones."""
