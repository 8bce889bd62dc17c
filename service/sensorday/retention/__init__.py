"""Deleting by age, and asking before a change of settings does."""
