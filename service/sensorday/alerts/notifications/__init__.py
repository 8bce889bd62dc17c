"""Which messages are due for alerts, and what they say."""
