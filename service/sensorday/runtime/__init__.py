"""Concurrency and time limits, for every layer above the domain."""
