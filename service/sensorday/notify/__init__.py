"""Channels, the outbox and delivery, for any message."""
