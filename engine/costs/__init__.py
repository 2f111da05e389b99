"""Estimates durations and demands for hardware on which nothing was measured."""
