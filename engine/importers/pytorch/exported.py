"""Exports a module, and reads an `ExportedProgram` as a `TorchProgram`. Importing this module loads torch."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from streamplan.importers.pytorch.blocks import attribute_of, open_blocks, parts
from streamplan.importers.pytorch.library import cause
from streamplan.importers.pytorch.program import Call, TensorInfo, TorchProgram
from streamplan.models.errors import InputError

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
"""The positional and the keyword arguments of a call of a model."""


def arguments_of(inputs: object) -> Arguments:
    """Turn a tensor, a tuple of them or a dict of keywords into arguments and keywords."""
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}


def export(
    module: torch.nn.Module | ExportedProgram, arguments: Sequence[object], keywords: Mapping[str, object]
) -> ExportedProgram:
    if isinstance(module, ExportedProgram):
        return module
    try:
        with torch.no_grad():
            return torch.export.export(module, tuple(arguments), dict(keywords))
    except Exception as error:  # It runs the user's code, which may raise anything.
        advice = "check the example inputs, and that no branch depends on a tensor's values"
        raise InputError(f"torch.export cannot trace the module ({cause(error)}); {advice}") from error


def program_of(exported: ExportedProgram) -> TorchProgram:
    program, signature = _graph(open_blocks(exported.graph_module)), exported.graph_signature
    stored, first_name = {**exported.constants, **exported.state_dict}, dict[int, str]()
    for value, name in {
        **signature.inputs_to_parameters,
        **signature.inputs_to_buffers,
        **signature.inputs_to_lifted_tensor_constants,
    }.items():
        program.weights[value] = first_name.setdefault(id(stored[name]), name) if name in stored else name
        program.storages[value] = f"storage {_storage(stored[name]) if name in stored else name}"
    program.objects.update(signature.inputs_to_lifted_custom_objs)
    return program


def _storage(tensor: object) -> int:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    if is_plain and isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided:
        return int(tensor.untyped_storage()._cdata)
    return id(tensor)


def _graph(module: fx.GraphModule) -> TorchProgram:
    program = TorchProgram()
    for node in module.graph.nodes:
        if isinstance(example := node.meta.get("val"), torch.Tensor):
            strides = example.stride() if example.layout == torch.strided else ()
            program.tensors[node.name] = TensorInfo(_sizes(example.shape), _sizes(strides), example.element_size())
        if node.op == "call_function" and node.target is not operator.getitem:
            program.calls.append(_call(node, module))
    return program


def _sizes(sizes: Sequence[int | torch.SymInt]) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else int(size.node.hint or 1) for size in sizes)


def _call(node: fx.Node, module: fx.GraphModule) -> Call:
    assert callable(node.target)
    schema = getattr(node.target, "_schema", None)
    names = [argument.name for argument in schema.arguments] if schema else [str(at) for at in range(len(node.args))]
    given = dict(zip(names, node.args, strict=False)) | dict(node.kwargs)
    nodes: dict[str, list[fx.Node]] = {name: [] for name in given}
    for name, value in given.items():
        fx.map_arg(value, nodes[name].append)
    held = [attribute_of(module, one) for own in nodes.values() for one in own if one.op == "get_attr"]
    return Call(
        name=node.name,
        target=str(node.target) if schema else f"{getattr(node.target, 'namespace', 'python')}.{node.target.__name__}",
        scope=next((path for path, _ in reversed(node.meta.get("nn_module_stack", {}).values())), ""),
        arguments={name: [one.name for one in own if one.op != "get_attr"] for name, own in nodes.items() if own},
        switches={name: bool(value) for name, value in given.items() if isinstance(value, bool) or name == "dropout_p"},
        outputs=[part.name for part in parts(node)] or [node.name],
        bodies=[_graph(one) for one in held if hasattr(one, "graph")],
        wraps=next((str(one) for one in given.values() if isinstance(one, torch._ops.OpOverload)), ""),
    )
