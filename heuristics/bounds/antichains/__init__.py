"""Weights for the energetic bound, fitted to the sets of ops that can really run together."""
