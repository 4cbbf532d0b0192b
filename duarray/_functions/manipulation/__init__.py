"""Views, and joining and rearranging arrays."""
