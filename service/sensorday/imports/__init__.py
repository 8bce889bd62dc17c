"""Reading the files that loggers, spreadsheets and exports leave behind, in passes that each take flat memory.

`text/` gives a file's lines, `tables/` or `sources/` its rows, and `times/` their instants. `run/plan.py` checks them
all and collects the open questions. Only a plan without questions is stored, by `run/batches.py`.
"""
