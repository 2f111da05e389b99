"""Runs a solve: chooses the methods for each count of devices and streams, and keeps the best checked plan."""
