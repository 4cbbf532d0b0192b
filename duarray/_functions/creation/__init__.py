"""New arrays, copies and conversions."""
