"""Keeps live activations within a device's memory: by the order of the ops, and by ordering events."""
