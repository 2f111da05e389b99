"""Reads and writes streamplan's JSON files, and holds the text and table readers that all other readers use."""
