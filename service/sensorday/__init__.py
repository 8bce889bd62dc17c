"""Sensor readings and camera images, by device and day."""

__version__ = "0.2.0.dev0"
