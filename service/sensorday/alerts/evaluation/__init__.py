"""Bringing alerts in line with readings and arrivals."""
