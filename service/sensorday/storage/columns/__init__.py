"""Readings as columns, and the codec that both stores compress them with."""
