"""Step 3: written dates, clock times and zones as instants."""
