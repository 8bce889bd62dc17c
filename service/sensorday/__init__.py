"""Sensor readings and camera images, by device and day."""

__version__ = "0.3.0.dev0"
