"""Turns what a user names, a path or a module, into a graph with durations for the chosen hardware."""
