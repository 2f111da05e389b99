"""Reads dumps of Ascend's graph engine, GE: `ge_proto_*.txt`, `ge_onnx_*.pbtxt`, and ATC's JSON of a model."""
