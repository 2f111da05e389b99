"""The compiled loops that large plans need."""
