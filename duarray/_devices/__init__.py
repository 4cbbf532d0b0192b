"""The public ways to move data, to wait for it and to share it."""
