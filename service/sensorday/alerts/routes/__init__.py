"""The routes of rules, alerts and mutes."""
