"""The array type and NumPy's names: what users call, down to the point where work is recorded."""
