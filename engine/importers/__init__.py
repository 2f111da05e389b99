"""Reads other tools' graphs. A new importer is a module with a `read` function, and a line in `registry`."""
