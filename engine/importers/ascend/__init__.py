"""Maps Ascend's op types onto the table of ops, for GE dumps and for profiles alike."""
