"""Sends micro-batches through a plan on several devices, and finds their best order and the pipeline bubble."""
