"""Runs PyTorch models. Importing this package loads torch, or raises `InputError` if that is missing."""

from streamplan.importers.pytorch.library import require

require("torch")
