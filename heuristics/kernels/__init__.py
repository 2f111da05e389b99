"""The compiled loops of list scheduling and local search. Importing them loads numba, so it is done late."""
