"""Numbers, times, readings, columns, errors and the time budget, which every feature uses."""
