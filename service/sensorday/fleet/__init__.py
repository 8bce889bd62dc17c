"""Devices and groups: their settings, problems and status."""
