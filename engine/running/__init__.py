"""Runs a model by a plan, and measures it."""
