"""Chooses how a language model is spread over devices: its tensor, pipeline, expert and data parallelism."""
