"""Simulated devices for `serve --demo`."""
