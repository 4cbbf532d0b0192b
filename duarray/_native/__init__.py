"""The compiled core. `core.pyx` lists its parts, and `core.pyi` is all that Python sees of it."""
