"""Runs ONNX models. Importing this package loads ONNX Runtime, or raises `InputError` if that is missing."""

from streamplan.system import extras

extras.require("onnxruntime", "run", "running an ONNX model")
