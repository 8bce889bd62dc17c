"""Step 2: where the table is in delimited text, and what each of its rows and columns holds."""
