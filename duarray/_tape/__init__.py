"""Deferred work: recording it, deciding where it runs, and running it exactly once."""
