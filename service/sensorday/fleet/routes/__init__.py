"""The routes of groups and problems, and the bodies that change settings."""
