"""Products and factorizations."""
