"""The compiled search for few events."""
