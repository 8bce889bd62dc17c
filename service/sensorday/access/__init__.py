"""Tokens, their scopes, and the audit log."""
