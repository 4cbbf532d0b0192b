"""What `duarray.scipy` does on a device, in the chapters of SciPy's reference."""
