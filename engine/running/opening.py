"""Opens the file or the object that a user names as a `Model` that can run."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamplan.catalog.zoo import is_zoo
from streamplan.formats.content import read_bytes
from streamplan.importers.arrays import read_arrays
from streamplan.importers.registry import importer_of
from streamplan.models.errors import InputError, listing, quote
from streamplan.models.values import count
from streamplan.running.backend import Model

_GIVE = "give an ONNX model, or a .pt2 file from torch.export.save"


def open_model(
    model: Any,
    *,
    dims: Mapping[str, int] | None = None,
    inputs: object = None,
    seed: int = 0,
    optimise: bool = False,
    device: str | None = None,
) -> Model:
    """Open an ONNX or `.pt2` file, told by its content, or a PyTorch module or program. A `Model` is returned as it is.

    `inputs` is a mapping by name, a tuple, or the path of an `.npz` file. Those not given are made from `seed`.
    """
    if isinstance(model, Model):
        return model
    count(seed, "--seed")
    in_onnx = is_onnx(model)
    if isinstance(inputs, str | os.PathLike):
        inputs = read_inputs(inputs)
    if in_onnx:
        if device not in (None, "cpu"):
            raise InputError(f"ONNX models run on the CPU, not on {quote(device)}; leave out --device")
        from streamplan.running.ort.backend import OnnxModel

        return OnnxModel(model, dims=dims, inputs=_by_name(model, inputs), seed=seed, optimise=optimise)
    if dims:
        raise InputError("a PyTorch model takes its sizes from its inputs, so --dim cannot apply; give --inputs")
    if optimise:
        raise InputError("--optimise is for ONNX models; leave it out")
    from streamplan.running.pytorch.backend import TorchModel

    return TorchModel(model, _as_tensors(inputs), device=device, seed=seed)


def read_inputs(path: str | os.PathLike[str]) -> dict[str, Any] | tuple[Any, ...]:
    """Read an `.npz` file's arrays by name, or in order if they were saved without names. Nothing is unpickled."""
    return read_arrays(read_bytes(path), os.fspath(path))


def _by_name(path: str | os.PathLike[str], inputs: object) -> Mapping[str, object] | None:
    if inputs is None or isinstance(inputs, Mapping):
        return inputs
    from streamplan.importers.onnx_model import split

    given = inputs if isinstance(inputs, tuple | list) else (inputs,)
    names = [value.name for value in split.open_splitter(path).source.inputs]
    if len(given) != len(names):
        raise InputError(f"{path}: its inputs are {listing(names)}, but {len(given)} unnamed were given; name them")
    return dict(zip(names, given, strict=True))


def _as_tensors(inputs: object) -> object:
    import torch

    def converted(value: object) -> object:
        if not isinstance(value, np.ndarray):
            return value
        try:
            return torch.from_numpy(value.copy())
        except (TypeError, ValueError):
            raise InputError(f"PyTorch has no tensors of {value.dtype}; give the inputs as numbers") from None

    if isinstance(inputs, Mapping):
        return {name: converted(value) for name, value in inputs.items()}
    return tuple(map(converted, inputs)) if isinstance(inputs, tuple | list) else converted(inputs)


def is_onnx(model: object) -> bool:
    """Tell an ONNX model from a PyTorch one. Anything else raises `InputError`."""
    if not isinstance(model, str | os.PathLike):
        if any(kind.__module__.partition(".")[0] == "torch" for kind in type(model).__mro__):
            return False
        raise InputError(f"a {type(model).__name__} cannot be run; {_GIVE}, or a PyTorch module")
    if isinstance(model, str) and is_zoo(model):
        raise InputError(f"{quote(model)} is a graph with no weights, so it cannot be run; {_GIVE}")
    importer = importer_of(read_bytes(model)) or ""
    if importer.endswith(("onnx_model.model", "pytorch.archive")):
        return "onnx" in importer
    raise InputError(f"{os.fspath(model)}: this is no model with weights, so it cannot be run; {_GIVE}")
