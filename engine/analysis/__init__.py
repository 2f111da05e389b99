"""Analyses plans and profiles: the critical path, what limits a plan, and how a measured run differs from it."""
