"""Finding the header, the times and the metrics of a table."""
