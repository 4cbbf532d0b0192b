"""From a call's arguments to tape entries. Nothing here knows a NumPy function by name."""
