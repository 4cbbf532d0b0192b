"""The array type's storage, and access to it from the host."""
