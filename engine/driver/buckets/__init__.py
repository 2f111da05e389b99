"""One plan for several buckets of a graph: its shapes, or its profiles."""
