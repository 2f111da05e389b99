"""Reads profilers' files, and matches their kernels to the ops of a graph."""
