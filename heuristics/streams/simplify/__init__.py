"""Makes a schedule simpler: fewer streams, events and core limits."""
