"""Mappings for runtimes that place whole layers or modules, and run each device's ops in the model's own order."""
