"""What `x.something` means: attributes, methods, operators and protocols."""
