"""Builds and solves CP-SAT models within a budget."""
