"""Reads an accelerator's profiles: tables, traces and databases of tasks, with times and cores but no edges."""
