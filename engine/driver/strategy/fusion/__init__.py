"""The strategy for `--fuse`, which solves the graph under several choices of merges."""
