"""Exports a module, and reads an `ExportedProgram` as a `TorchProgram`. Importing this module loads torch."""

import copy
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_map_only

from streamplan.costs.ops.tensors import dtype_named
from streamplan.importers.pytorch.blocks import attribute_of, open_blocks, parts
from streamplan.importers.pytorch.library import cause
from streamplan.importers.pytorch.program import VALUE, Call, TensorInfo, TorchProgram
from streamplan.models.errors import InputError
from streamplan.models.limits import MAX_WHOLE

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


def for_inputs(
    exported: ExportedProgram, arguments: Sequence[object], keywords: Mapping[str, object]
) -> ExportedProgram:
    """Return the program with these inputs as its example. It is traced again if their shapes or types are new."""

    def layout(inputs: object) -> list[object]:
        return [(one.shape, one.dtype) if isinstance(one, torch.Tensor) else one for one in tree_leaves(inputs)]

    given = tuple(arguments), dict(keywords)
    if layout(given) == layout(exported.example_inputs):
        same = copy.copy(exported)
        same.example_inputs = given
        return same
    try:
        with torch.no_grad():
            return torch.export.export(exported.module(), *given)
    except Exception as error:  # The program's own checks raise any type.
        advice = "leave them out, or export the module with these inputs or with dynamic shapes"
        raise InputError(f"the exported program does not accept these inputs ({cause(error)}); {advice}") from error


def program_of(exported: ExportedProgram, model: object = None) -> TorchProgram:
    """Describe the program. The `model` that it was exported from may name modules that are not to be split."""
    program, signature = calls_of(open_blocks(exported.graph_module)), exported.graph_signature
    stored, first_name = {**exported.constants, **exported.state_dict}, dict[int, str]()
    for value, name in {
        **signature.inputs_to_parameters,
        **signature.inputs_to_buffers,
        **signature.inputs_to_lifted_tensor_constants,
    }.items():
        program.weights[value] = first_name.setdefault(id(stored[name]), name) if name in stored else name
        program.storages[value] = f"storage {_storage(stored[name]) if name in stored else name}"
    named = {**signature.inputs_to_parameters, **signature.inputs_to_buffers}
    program.stored.update((name, program.weights[value]) for value, name in named.items())
    program.objects.update(signature.inputs_to_lifted_custom_objs)
    if isinstance(model, torch.nn.Module):
        classes = {name for one in model.modules() for name in getattr(one, "_no_split_modules", None) or ()}
        program.no_split = [name for name, one in model.named_modules() if type(one).__name__ in classes]
    return program


def _storage(tensor: object) -> int:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    if is_plain and isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided:
        return int(tensor.untyped_storage()._cdata)
    return id(tensor)


def calls_of(module: fx.GraphModule) -> TorchProgram:
    """Describe a graph of ATen calls. It does not tell weights from other inputs."""
    program = TorchProgram()
    for node in module.graph.nodes:
        if isinstance(example := node.meta.get("val"), torch.Tensor):
            strides = example.stride() if example.layout == torch.strided else ()
            program.tensors[node.name] = _info(example, strides)
        if node.op == "call_function" and node.target is not operator.getitem:
            program.calls.append(_call(node, module))
    return program


def _info(example: torch.Tensor, strides: Sequence[int | torch.SymInt]) -> TensorInfo:
    shape = [_size(size) for size in example.shape]
    is_bound = any(isinstance(size, torch.SymInt) and size.node.hint is None for size in example.shape)
    return TensorInfo(
        tuple(1 if size is None else size for size in shape),
        tuple(1 if (size := _size(stride)) is None else size for stride in strides),
        dtype_named(str(example.dtype)) or "int8",
        "unbounded" if None in shape else "bound" if is_bound else None,
    )


def _size(size: int | torch.SymInt) -> int | None:
    """Return the example's size, or the upper bound of a size that depends on values, if it has one."""
    if isinstance(size, int) or size.node.hint is not None:
        return size if isinstance(size, int) else int(size.node.hint)
    known = size.node.shape_env
    most = known.bound_sympy(size.node.expr.xreplace(known.backed_var_to_val)).upper
    return int(most) if 0 <= most < MAX_WHOLE // 2 else None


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
        bodies=[calls_of(one) for one in held if hasattr(one, "graph")],
        written={name: tree_map_only(fx.Node, lambda _: VALUE, value) for name, value in given.items()},
        wraps=next((str(one) for one in given.values() if isinstance(one, torch._ops.OpOverload)), ""),
    )
