"""Backing a store up, restoring it and checking it."""
