"""The one pipeline that stores readings, and deleting them."""
