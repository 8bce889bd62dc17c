"""Files that are no plain table."""
