"""Step 1: a file or a workbook as lines of text, and what a single cell or title says."""
