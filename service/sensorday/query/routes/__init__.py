"""The routes that read devices and their readings."""
