"""Which code answers a call: ours, NumPy's source on our arrays, a library, or the fallback."""
