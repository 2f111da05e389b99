"""Derives graphs from graphs: grouped into layers, fused, sharded, or with compressed transfers."""
