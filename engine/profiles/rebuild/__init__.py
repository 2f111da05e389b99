"""Rebuilds the steps of a recording as graphs and plans."""
