"""Imports ONNX models. Making a graph takes their structure alone, and never opens external weights."""
