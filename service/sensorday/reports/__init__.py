"""The record for an inspector, from readings, rules, alerts and the audit log."""
