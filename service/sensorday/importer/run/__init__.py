"""Step 4: checking all of a file's readings, reporting on them and storing them."""
