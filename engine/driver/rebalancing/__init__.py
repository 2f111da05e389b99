"""Improves the mapping of a running plan under fresh durations, moving as little as it can."""
