"""The readers of files that need no search for a table."""
