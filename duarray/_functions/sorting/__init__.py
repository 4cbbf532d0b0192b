"""Sorting, and what is built on it."""
