"""Puts a checked plan in the form that a runtime or a viewer takes. Exporters return bytes, and write nothing."""
