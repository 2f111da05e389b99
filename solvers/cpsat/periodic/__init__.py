"""Finds repeating timetables for pipelines with CP-SAT."""
