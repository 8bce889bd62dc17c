"""The report: its shape, and the figures in it."""
