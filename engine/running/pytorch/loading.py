"""Opens a file, a module or a program as an `ExportedProgram` on its device, with its inputs; and saves one."""

import contextlib
import copy
import io
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch.export import ExportedProgram
from torch.export.passes import move_to_device_pass
from torch.utils import _pytree as pytree

from streamplan.formats.content import read_bytes
from streamplan.formats.documents import stem
from streamplan.importers.pytorch import archive
from streamplan.importers.pytorch.exported import Arguments, arguments_of, export
from streamplan.importers.pytorch.library import cause
from streamplan.models.errors import InputError, listing
from streamplan.running.pytorch import archive as torch_archive
from streamplan.running.pytorch import device as torch_device

ModelSource = str | os.PathLike[str] | io.BytesIO | torch.nn.Module | ExportedProgram


@dataclass(frozen=True, slots=True)
class OpenedProgram:
    name: str
    where: str
    exported: ExportedProgram
    flat_inputs: Sequence[object]
    device: torch.device
    call: Callable[[], object] | None = None
    """Runs the user's own module on those very tensors."""
    data: bytes | None = None
    """The file, if it is run on its own inputs."""


def opened(model: ModelSource, inputs: object, device: str | None) -> OpenedProgram:
    place = None if device is None else torch_device.present(device)
    given = None if inputs is None else arguments_of(inputs)
    if isinstance(model, str | os.PathLike | io.BytesIO):
        where = "the model" if isinstance(model, io.BytesIO) else os.fspath(model)
        data = model.getvalue() if isinstance(model, io.BytesIO) else read_bytes(model)
        try:
            archive.read(data, where)  # It names the cause if the file is damaged or is no model.
            exported, stored = torch_archive.load(data)
            given, examples = given or torch_archive.example_inputs(stored), None
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        with contextlib.suppress(InputError):  # Beside given inputs, the examples only say in what order keywords go.
            examples = given if inputs is None else torch_archive.example_inputs(stored)
        found = _placed(stem(where), where, exported, given, place or torch_device.best(), examples)
        return replace(found, data=data if inputs is None else None)
    name = type(model).__name__
    if isinstance(model, ExportedProgram):
        if not (given := given or model.example_inputs):
            raise InputError("the program holds no example inputs; give the inputs")
        return _placed(name, name, model, given, place or _device_of(model), model.example_inputs)
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"a {name} is no PyTorch model; give a .pt2 file, a module or an ExportedProgram")
    arguments, keywords = given = pytree.tree_map_only(torch.Tensor, _cloned, given or ((), {}))
    exported = export(model, arguments, keywords)
    own = _device_of(exported)
    if place is not None and place != own:
        return _placed(name, name, exported, given, place, given)
    return OpenedProgram(name, name, exported, pytree.tree_leaves(given), own, partial(model, *arguments, **keywords))


def _cloned(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone()


def _device_of(exported: ExportedProgram) -> torch.device:
    examples = (node.meta.get("val") for node in exported.graph.nodes)
    devices = {str(example.device) for example in examples if isinstance(example, torch.Tensor)} - {"cpu"}
    if "meta" in devices:
        raise InputError("the model is on the meta device, so it has no weights to run; load it with them")
    if len(devices) > 1:
        raise InputError(f"the model is on {' and '.join(sorted(devices))}; move it to one device")
    return torch_device.present(min(devices, default="cpu"))


def _placed(
    name: str, where: str, exported: ExportedProgram, given: Arguments, place: torch.device, examples: Arguments | None
) -> OpenedProgram:
    if _device_of(exported) != place:
        exported = move_to_device_pass(copy.deepcopy(exported), place)
    flat = [
        _cloned(one).to(place) if torch.is_tensor(one) else one for one in _in_order(where, exported, given, examples)
    ]
    return OpenedProgram(name, where, exported, flat, place)


def _in_order(where: str, exported: ExportedProgram, given: Arguments, examples: Arguments | None) -> list[object]:
    """Flatten the inputs in the program's order. Keywords are those of the examples, or the inputs' own names."""
    arguments, keywords = given
    names = [spec.arg.name for spec in exported.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
    flat: list[object] = pytree.tree_leaves(tuple(arguments))
    for order in list(examples[1]) if examples else [], names[len(flat) :]:
        if set(order) == set(keywords):
            return [*flat, *pytree.tree_leaves([keywords[name] for name in order])]
    if keywords:
        raise InputError(f"{where}: its inputs are {listing(names)}, not {listing(list(keywords))}; give those")
    return flat


def saved(exported: ExportedProgram, flat_inputs: Sequence[object]) -> bytes:
    own, data = copy.copy(exported), io.BytesIO()
    try:
        own.example_inputs = pytree.tree_unflatten(list(flat_inputs), exported.call_spec.in_spec)
        torch.export.save(own, data)
    except Exception as error:
        raise InputError(f"torch.export cannot save the model ({cause(error)}); run it in one process") from error
    return data.getvalue()
