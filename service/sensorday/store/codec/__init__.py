"""Readings as compressed columns, for both stores."""
