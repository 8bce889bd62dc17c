"""The routes of groups, and the bodies that change settings."""
