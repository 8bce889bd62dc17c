"""The table and the readings on SQLite."""
