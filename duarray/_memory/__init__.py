"""Buffers, the views into them, and the devices that hold them."""
