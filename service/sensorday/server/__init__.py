"""Wiring, start and stop. This package alone picks the store."""
