"""Reading the times and zones of a file."""
