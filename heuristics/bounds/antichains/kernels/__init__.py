"""The compiled loops that fit the weights."""
