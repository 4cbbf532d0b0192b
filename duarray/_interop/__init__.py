"""Where duarray meets other libraries and unchanged programs."""
