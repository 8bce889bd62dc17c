"""Gathering a report from readings, rules, alerts and the audit log."""
