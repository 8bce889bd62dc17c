"""The embedded table and readings store."""
