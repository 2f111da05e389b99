"""Builds PuLP models, and solves them within a budget with HiGHS, CBC or another solver."""
