"""Our stream planners that need no solver: list scheduling, dynamic programming and local search."""
