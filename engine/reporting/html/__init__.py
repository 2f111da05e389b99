"""Builds reports as one HTML file that needs no network.

Python writes the text and data; `assets/` draws the charts.
"""
