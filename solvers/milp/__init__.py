"""The mixed-integer formulations, written in PuLP."""
