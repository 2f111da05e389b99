"""Chooses the events for given streams with CP-SAT."""
