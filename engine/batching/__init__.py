"""Solves many jobs, each in a process that may hang or die, into a folder from which a later run can resume."""
