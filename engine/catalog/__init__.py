"""Holds what streamplan knows by name: the hardware presets and the zoo of generated models."""
