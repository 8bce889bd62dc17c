"""Checking a file, then sending its readings."""
