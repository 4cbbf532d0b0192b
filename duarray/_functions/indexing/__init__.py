"""Reading and writing by slices, index arrays and masks."""
