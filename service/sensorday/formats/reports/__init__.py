"""A report as a page to print and as CSV."""
