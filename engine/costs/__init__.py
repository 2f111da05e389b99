"""Durations and demands for hardware that nothing was measured on."""
