"""A module, or an `ExportedProgram`, as a `TorchProgram`."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from streamplan.importers.pytorch.blocks import open_blocks
from streamplan.importers.pytorch.program import Call, TensorInfo, TorchProgram, require
from streamplan.models.errors import InputError


def arguments_of(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A tensor, a tuple of them or a dict of keywords, as arguments and keywords."""
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}


def export(module: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    torch = require("torch")
    if isinstance(module, torch.export.ExportedProgram):
        return module
    try:
        with torch.no_grad():
            return torch.export.export(module, tuple(arguments), dict(keywords))
    except Exception as error:  # It runs the user's code, which may raise anything.
        cause = (str(error).strip().splitlines() or [""])[0][:300]
        advice = "check the example inputs, and that no branch depends on a tensor's values"
        raise InputError(f"torch.export cannot trace the module ({type(error).__name__}: {cause}); {advice}") from error


def program_of(exported: Any) -> TorchProgram:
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


def parts(node: Any) -> list[Any]:
    """The `getitem`s of a call with several results, also those within a list of results. They belong to its op."""
    return [one for user in node.users if user.target is operator.getitem for one in (user, *parts(user))]


def _storage(tensor: Any) -> int:
    torch = require("torch")
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return int(tensor.untyped_storage()._cdata) if is_plain else id(tensor)


def _graph(module: Any) -> TorchProgram:
    torch, program = require("torch"), TorchProgram()
    for node in module.graph.nodes:
        if isinstance(example := node.meta.get("val"), torch.Tensor):
            strides = example.stride() if example.layout == torch.strided else ()
            program.tensors[node.name] = TensorInfo(_sizes(example.shape), _sizes(strides), example.element_size())
        if node.op == "call_function" and node.target is not operator.getitem:
            program.calls.append(_call(node, module))
    return program


def _sizes(sizes: Sequence[Any]) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else int(size.node.hint or 1) for size in sizes)


def _call(node: Any, module: Any) -> Call:
    schema = getattr(node.target, "_schema", None)
    names = [argument.name for argument in schema.arguments] if schema else [str(at) for at in range(len(node.args))]
    given = dict(zip(names, node.args, strict=False)) | dict(node.kwargs)
    nodes: dict[str, list[Any]] = {name: [] for name in given}
    for name, value in given.items():
        require("torch").fx.map_arg(value, nodes[name].append)
    held = [operator.attrgetter(one.target)(module) for own in nodes.values() for one in own if one.op == "get_attr"]
    return Call(
        name=node.name,
        target=str(node.target) if schema else f"{getattr(node.target, 'namespace', 'python')}.{node.target.__name__}",
        scope=next((path for path, _ in reversed(node.meta.get("nn_module_stack", {}).values())), ""),
        arguments={name: [one.name for one in own if one.op != "get_attr"] for name, own in nodes.items() if own},
        switches={name: bool(value) for name, value in given.items() if isinstance(value, bool) or name == "dropout_p"},
        outputs=[part.name for part in parts(node)] or [node.name],
        bodies=[_graph(one) for one in held if hasattr(one, "graph")],
        wraps=next((str(one) for one in given.values() if isinstance(one, require("torch")._ops.OpOverload)), ""),
    )
