"""Sets the open dimensions of a model's inputs, from `--dim` and from the shapes in a profile."""

import shlex
from collections.abc import Mapping, Sequence

from onnx import ValueInfoProto

from streamplan.importers.onnx_model.protos import element_name
from streamplan.importers.source import Tensor, check_shape
from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.values import count

_MAX_DIM = 2**31 - 1


def bind_dims(inputs: Sequence[ValueInfoProto], given: Mapping[str, int], seen: Mapping[str, Tensor]) -> dict[str, int]:
    """Return the sizes of the open dimensions that the user gave, or that the profile shows."""
    known = list(dict.fromkeys(axis for value in inputs for axis in axes_of(value) if isinstance(axis, str)))
    dims = {}
    for name, size in given.items():
        if name not in known:
            has = f"its open dimensions are {listing(known)}" if known else "its inputs have none, so leave out --dim"
            raise InputError(f"the model has no open dimension {quote(name)}; {suggestion(name, known, has)}")
        dims[name] = count(size, f"--dim {quote(name)}", most=_MAX_DIM)
    for value in inputs:
        axes = axes_of(value)
        if value.name not in seen or len(axes) != len(shape := seen[value.name].shape):
            continue
        for axis, size in zip(axes, shape, strict=True):
            if isinstance(axis, int) and axis != size:
                raise InputError(
                    f"input {quote(value.name)} has the shape {axes}, but {list(shape)} in the profile, "
                    "which is of another model; profile this one"
                )
            if isinstance(axis, str) and dims.setdefault(axis, size) != size and axis in given:
                raise InputError(
                    f"--dim sets {quote(axis)} to {given[axis]}, but the profile was taken at {size}; "
                    "leave out --dim, or take a profile at that size"
                )
    return dims


def input_tensors(inputs: Sequence[ValueInfoProto], dims: Mapping[str, int]) -> dict[str, Tensor]:
    """Return the inputs whose shapes are static under `dims`."""
    tensors = {}
    for value in inputs:
        shape = tuple(axis if isinstance(axis, int) else dims.get(axis, -1) for axis in axes_of(value))
        if value.type.tensor_type.HasField("shape") and -1 not in shape:
            check_shape(shape)
            tensors[value.name] = Tensor(element_name(value.type.tensor_type.elem_type), shape)
    return tensors


def require_closed(inputs: Sequence[ValueInfoProto], dims: Mapping[str, int]) -> None:
    """Refuse open inputs, with all the flags that would close them."""
    owners: dict[str, tuple[str, int]] = {}
    for value in inputs:
        if not value.type.tensor_type.HasField("shape"):
            raise InputError(f"input {quote(value.name)} declares no tensor shape; give a profile with --profile")
        for at, axis in enumerate(axes_of(value)):
            if isinstance(axis, str) and axis not in dims:
                owners.setdefault(axis, (value.name, 128 if at else 1))
    if owners:
        first, (owner, _) = next(iter(owners.items()))
        flags = " ".join(f"--dim {shlex.quote(f'{quote(axis)[1:-1]}={size}')}" for axis, (_, size) in owners.items())
        raise InputError(
            f"input {quote(owner)} has the open dimension {quote(first)}; fix it with {flags}, or give --profile"
        )


def axes_of(value: ValueInfoProto) -> list[int | str]:
    """List a size or a name for each axis. An open one with no name of its own is called `INPUT:AXIS`."""
    axes: list[int | str] = []
    for at, dim in enumerate(value.type.tensor_type.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            axes.append(dim.dim_value)
        else:
            axes.append(f"{value.name}:{at}" if dim.dim_param in ("", "?") else dim.dim_param)
    return axes
