"""A file's text, cells and words."""
