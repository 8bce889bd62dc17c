"""Imports: starting one, storing its readings so that they can be found again, and undoing it."""
