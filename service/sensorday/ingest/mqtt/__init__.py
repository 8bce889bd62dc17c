"""The subscription to a broker."""
