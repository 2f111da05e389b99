"""Matches an exported PyTorch program with a plan. It is copied into generated files, so it needs only torch.

A plan here is `{"name", "streams", "ops"}`, with the ops in the order of their launch. An op has:

    node, type   its node in the graph of `torch.export`, and what that calls
    name         what the plan calls it
    stream       from 0
    waits        the ops of other streams that it waits for, by their position
    needs        the ops that the planned graph has before it, by their position
    bytes        the size of each tensor that it takes from those
    limit        [cube cores, vector cores], where 0 leaves that kind alone; or null
"""

import operator
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputSpec
from torch.utils import _pytree as pytree

from streamplan.importers.pytorch.blocks import attribute_of, open_blocks

Exportable = torch.nn.Module | ExportedProgram
_MUTATIONS = ("BUFFER_MUTATION", "PARAMETER_MUTATION", "USER_INPUT_MUTATION")


class PlanError(ValueError):
    """The plan cannot be applied to this model, these inputs or this runtime."""


class PlannedProgram(torch.nn.Module):
    """A module that is called like the model, for inference only. A subclass says how the flat graph is run."""

    flat: fx.GraphModule
    """The exported graph module with its blocks opened."""

    def __init__(self, exported: Exportable, plan: Mapping[str, Any], example_inputs: object = ()) -> None:
        super().__init__()
        self.exported, self.plan = _exported(exported, example_inputs), plan
        # Not as a child module: the bodies of its branches are no part of this one's state.
        vars(self)["flat"] = open_blocks(self.exported.graph_module)
        self.nodes = matched(self.flat.graph, plan)
        """The node of each op."""
        signature = self.exported.graph_signature
        if any(spec.kind.name not in ("USER_OUTPUT", "TOKEN", *_MUTATIONS) for spec in signature.output_specs):
            raise PlanError("the program has gradients as outputs; export it for inference")
        self._stored = self._store([spec for spec in signature.input_specs if spec.kind.name != "USER_INPUT"])
        self._place = {spec.target or spec.arg.name: at for at, spec in enumerate(signature.input_specs)}
        self._written = [at for at in _written_inputs(self.flat) if at >= len(self._stored)]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        given, structure = self.exported._get_flat_args_with_check(args, kwargs)
        if structure != self.exported.call_spec.in_spec:
            raise PlanError("these are not the arguments that the model was exported with; pass them in the same way")
        inputs = [*(getattr(self, name) for name in self._stored), *given]
        self._refuse_shared_memory(inputs)
        outputs = []
        with torch.no_grad():
            for spec, value in zip(self.exported.graph_signature.output_specs, self._run(inputs), strict=True):
                if spec.kind.name in _MUTATIONS:
                    inputs[self._place[spec.target]].copy_(value)
                elif spec.kind.name == "USER_OUTPUT":
                    outputs.append(value)
        return pytree.tree_unflatten(outputs, self.exported.call_spec.out_spec)

    def _run(self, inputs: list[Any]) -> Sequence[Any]:
        raise NotImplementedError

    def _store(self, specs: Sequence[InputSpec]) -> list[str]:
        """Keep each weight as an attribute, and return their names. Nothing is copied, so tied ones stay tied."""
        values, names = {**self.exported.constants, **self.exported.state_dict}, dict[int, str]()
        values[None] = torch.empty(0)  # An effect token has no target, and only orders the calls that take it.
        for spec in specs:
            value = values[spec.target]
            name = names.setdefault(id(value), f"stored_{spec.arg.name}")
            if isinstance(value, torch.Tensor) and not isinstance(value, torch.nn.Parameter):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)
        return [names[id(values[spec.target])] for spec in specs]

    def _refuse_shared_memory(self, inputs: Sequence[object]) -> None:
        """Refuse inputs that overlap a written one: the plan orders a write only against that input's readers."""
        for at in self._written:
            if any(other != at and _overlap(inputs[at], value) for other, value in enumerate(inputs)):
                name = self.exported.graph_signature.input_specs[at].arg.name
                raise PlanError(f"the model writes input {name!r}, which shares memory with another; pass a clone")


def producer_of(node: fx.Node) -> fx.Node:
    """Find the call that makes a value. A `getitem` only picks from another call's results, and is no op."""
    while node.target is operator.getitem:
        node = node.all_input_nodes[0]
    return node


def _exported(model: Exportable, example_inputs: object) -> ExportedProgram:
    if isinstance(model, ExportedProgram):
        return model
    with torch.no_grad():
        if isinstance(example_inputs, Mapping):
            return torch.export.export(model, (), dict(example_inputs))
        arguments = tuple(example_inputs) if isinstance(example_inputs, tuple | list) else (example_inputs,)
        return torch.export.export(model, arguments)


def matched(graph: fx.Graph, plan: Mapping[str, Any]) -> list[fx.Node]:
    """Return the node of each op. Raises `PlanError` if this is not the graph that was planned."""
    calls = {n.name: n for n in graph.nodes if n.op == "call_function" and n.target is not operator.getitem}
    ops, resized = plan["ops"], []
    position = {op["node"]: at for at, op in enumerate(ops)}

    def refuse(reason: str) -> PlanError:
        advice = "export the model as it was for the plan, or plan it again"
        return PlanError(f"this is not the graph {plan['name']!r} that was planned: {reason}; {advice}")

    if extra := [name for name in calls if name not in position]:
        raise refuse(f"the plan has no op for its node {extra[0]!r}")
    for op in ops:
        if (node := calls.get(op["node"])) is None:
            raise refuse(f"it has no node for op {op['name']!r}")
        is_operator = hasattr(node.target, "_schema") and not isinstance(node.target, torch._ops.HigherOrderOperator)
        if not (op["type"] == str(node.target) if is_operator else op["type"].endswith(f".{node.target.__name__}")):
            raise refuse(f"op {op['name']!r} is {node.target}, not {op['type']!r}")
        for source in node.all_input_nodes:
            if (name := producer_of(source).name) in calls and position[name] not in op["needs"]:
                raise refuse(f"op {op['name']!r} reads {name!r}, and the plan does not know that")
            value = source.meta.get("val")
            size = value.numel() * value.element_size() if isinstance(value, torch.Tensor) else None
            if isinstance(size, int) and op["bytes"].get(source.name, size) != size:
                resized.append(source.name)
    if resized:
        message = f"tensor {resized[0]!r} has another size than was planned; results hold, but the timing does not"
        warnings.warn(message, stacklevel=4)
    return [calls[op["node"]] for op in ops]


def _written_inputs(module: fx.GraphModule) -> list[int]:
    """Find the positions of the inputs that a call writes: itself, through views, or in a branch or a loop."""
    graph = module.graph
    bases = {node: {at} for at, node in enumerate(node for node in graph.nodes if node.op == "placeholder")}
    written = set[int]()
    for node in (node for node in graph.nodes if node.op == "call_function"):
        bases[node] = set(bases.get(node.args[0], ())) if node.target is operator.getitem else set()
        held = (attribute_of(module, one) for one in node.all_input_nodes if one.op == "get_attr")
        if any(hasattr(body, "graph") and _written_inputs(body) for body in held):
            written.update(*(bases.get(one, ()) for one in node.all_input_nodes))
        for at, argument in enumerate(getattr(getattr(node.target, "_schema", None), "arguments", ())):
            if argument.alias_info:
                value = node.args[at] if at < len(node.args) else node.kwargs.get(argument.name)
                own = {base for one in pytree.tree_leaves(value) for base in bases.get(one, ())}
                bases[node] |= own
                written |= own if argument.alias_info.is_write else set()
    return sorted(written)


def _overlap(first: object, second: object) -> bool:
    if not isinstance(first, torch.Tensor) or not isinstance(second, torch.Tensor):
        return False
    if not all(one.layout == torch.strided and one.numel() for one in (first, second)):
        return False
    (start, end), (other_start, other_end) = _span(first), _span(second)
    return first.device == second.device and start < other_end and other_start < end


def _span(tensor: torch.Tensor) -> tuple[int, int]:
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()
