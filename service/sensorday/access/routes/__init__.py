"""The routes of tokens and the audit log."""
