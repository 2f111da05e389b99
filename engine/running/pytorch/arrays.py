"""Converts tensors to NumPy arrays and back, also those of a type that NumPy lacks."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from streamplan.importers.pytorch.library import require

_RECEIVED = "streamplan_received"
_SAME_SIZE = {1: "uint8", 2: "int16"}


def to_array(tensor: object) -> NDArray[Any]:
    if not isinstance(tensor, torch.Tensor):
        return np.asarray(tensor)
    tensor = tensor.detach().to_dense().cpu().resolve_conj().resolve_neg()
    if (name := str(tensor.dtype).removeprefix("torch.")).startswith(("bfloat", "float8")):
        bits = tensor.view(getattr(torch, _SAME_SIZE[tensor.element_size()]))
        return np.asarray(bits.numpy().view(getattr(require("ml_dtypes"), name)))
    return tensor.numpy()


def from_array(array: ArrayLike) -> torch.Tensor:
    """Copy an array into a tensor that owns its memory, since an in-place op may write to it."""
    array = np.array(array, order="C")
    if (name := array.dtype.name).startswith(("bfloat", "float8")):
        tensor = torch.from_numpy(array.view(_SAME_SIZE[array.itemsize])).view(getattr(torch, name))
    else:
        tensor = torch.from_numpy(array)
    setattr(tensor, _RECEIVED, True)
    return tensor


def is_changed_by_transfer(example: object) -> bool:
    """Whether such a value arrives in another form: a number as a tensor, and a strided tensor contiguous."""
    if isinstance(example, torch.Tensor):
        return example.layout == torch.strided and _is_static(example) and not example.is_contiguous()
    return example is not None


def as_sent(value: object, example: object) -> object:
    """Give a received value the form that the graph was traced with, since a `view` depends on strides."""
    if not isinstance(value, torch.Tensor) or not hasattr(value, _RECEIVED):
        return value
    if not isinstance(example, torch.Tensor):
        return value.item()
    if isinstance(restored := getattr(value, _RECEIVED), torch.Tensor):
        return restored  # Every kernel must get the same memory.
    restored = torch.empty_strided(example.shape, example.stride(), dtype=value.dtype)
    distinct = tuple(slice(None) if stride else slice(1) for stride in example.stride())
    restored[distinct].copy_(value[distinct])
    setattr(value, _RECEIVED, restored)
    return restored


def _is_static(example: torch.Tensor) -> bool:
    return all(isinstance(size, int) for size in (*example.shape, *example.stride()))
