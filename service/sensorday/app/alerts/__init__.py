"""Alerts: rules and channels, evaluation, and the delivery of messages."""
