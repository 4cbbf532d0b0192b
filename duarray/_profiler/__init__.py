"""`profile()` and its timelines."""
