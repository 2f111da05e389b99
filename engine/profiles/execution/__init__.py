"""Builds a graph with true data dependencies from PyTorch's execution trace."""
