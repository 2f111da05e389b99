"""Presents results to people: as sections of text, terminal timelines, pictures and HTML pages."""
