"""Chooses the events for given streams with a MILP solver."""
