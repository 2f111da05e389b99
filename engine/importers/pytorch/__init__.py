"""Imports PyTorch models, through the graph that `torch.export` makes of them."""
