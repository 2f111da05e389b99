"""Lower bounds for one device that need no solver."""
