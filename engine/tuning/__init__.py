"""Tunes a model: solves, measures the best plans, corrects the costs, and keeps what is really fastest."""
