"""Files that loggers, spreadsheets and exports leave behind, read in passes that each take flat memory.

`open_source` works out how a file is written, and `Readings` turns it into readings with a device and an instant.
A first pass into a `Survey` raises every open question, so that the pass that stores has none left.
"""
