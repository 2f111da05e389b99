"""Runs the jobs of a solve on threads, and survives their crashes and overruns."""
