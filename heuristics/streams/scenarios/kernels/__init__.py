"""The compiled loops of the search on scenarios. A default solve compiles none of them."""
