"""Alert rules, what they raise and how it is worded. Nothing here reads a clock or a store."""
