"""Binds an exported program to its tensors, and finds its nodes by the names of the graph's ops."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from streamplan.importers.pytorch.blocks import open_blocks, parts
from streamplan.importers.pytorch.effects import effects_of
from streamplan.importers.pytorch.exported import program_of
from streamplan.importers.pytorch.ops import ProgramSource
from streamplan.models.errors import InputError, quote, suggestion
from streamplan.running.backend import Signature
from streamplan.running.pytorch.memory import written
from streamplan.running.pytorch.state import MutableState


class RunnableProgram:
    def __init__(self, exported: ExportedProgram, name: str, flat_inputs: Sequence[object], seed: int) -> None:
        self.exported, self.program = exported, program_of(exported)
        self.graph = ProgramSource(self.program, name).build({})
        self.flat = open_blocks(exported.graph_module)
        self.nodes = {node.name: node for node in self.flat.graph.nodes}
        calls = {op.name: call for op, call in zip(self.graph.ops, self.program.calls, strict=True)}
        self.calls = {op: self.nodes[call.name] for op, call in calls.items()}
        self.op_of = {one: op for op, node in self.calls.items() for one in (node, *parts(node))}
        self.random = [op for op, call in calls.items() if effects_of(call).is_random]
        self.placeholders = self._placeholders(flat_inputs)
        self.state = MutableState(
            {name: self.placeholders[name] for name in written(self.program) & self.placeholders.keys()}, seed
        )
        self.inputs = {
            name: value
            for name in self.user_inputs
            if isinstance(value := self.placeholders[name], torch.Tensor) and name not in self.state.originals
        }
        returned = pytree.tree_leaves(self.flat.graph.output_node().args)
        specs = zip(exported.graph_signature.output_specs, returned, strict=True)
        results = [node for spec, node in specs if spec.kind.name == "USER_OUTPUT"]
        self._places = {node.name: at for at, node in enumerate(results) if node in self.op_of}
        self.outputs = list(self._places)
        """An input that is only passed through is no op's work, and is left out."""

    def _placeholders(self, flat_inputs: Sequence[object]) -> dict[str, Any]:
        specs, stored = self.exported.graph_signature.input_specs, self.exported.constants | self.exported.state_dict
        names = [node.name for node in self.exported.graph.find_nodes(op="placeholder")]
        self.user_inputs = [n for n, spec in zip(names, specs, strict=True) if spec.kind.name == "USER_INPUT"]
        if len(flat_inputs) != len(self.user_inputs):
            raise InputError(f"it takes {len(self.user_inputs)} inputs and was given {len(flat_inputs)}; give each one")
        values = dict(zip(self.user_inputs, flat_inputs, strict=True))
        for name, value in values.items():
            _require_like(name, value, self.nodes[name].meta.get("val"))
        for name, spec in zip(names, specs, strict=True):
            if name not in values:
                value = torch.empty(0) if spec.kind.name == "TOKEN" else stored[spec.target]
                values[name] = value.detach() if isinstance(value, torch.Tensor) else value
        return {name: values[name] for name in names}

    def named(self, results: Sequence[Any]) -> dict[str, Any]:
        """Pick the outputs by name from all that the model returns, flattened."""
        return {name: results[at] for name, at in self._places.items()}

    def nodes_of(self, ops: Sequence[str]) -> list[fx.Node]:
        if (unknown := next((op for op in ops if op not in self.calls), None)) is not None:
            advice = suggestion(unknown, self.calls, "solve this model's graph")
            raise InputError(f"the model has no op {quote(unknown)}; {advice}")
        return [self.calls[op] for op in ops]

    def border(self, calls: Sequence[fx.Node]) -> tuple[list[fx.Node], list[fx.Node]]:
        """Return the nodes that these calls read from outside, and their own nodes that are read outside."""
        own = dict.fromkeys(one for call in calls for one in (call, *parts(call)))
        read = dict.fromkeys(itertools.chain.from_iterable(call.all_input_nodes for call in calls))
        return [node for node in read if node not in own], [node for node in own if node.users.keys() - own.keys()]

    def signature(self, ops: Sequence[str]) -> Signature:
        """Name what these ops take and give. Weights, and inputs that the model writes, stay inside kernels."""
        taken, given = self.border(self.nodes_of(ops))
        passed = (node.name for node in taken if node in self.op_of or node.name in self.inputs)
        return Signature(tuple(passed), tuple(node.name for node in given))


def _require_like(name: str, value: object, example: object) -> None:
    if not isinstance(example, torch.Tensor):
        return
    sizes = [size if isinstance(size, int) else None for size in example.shape]
    if not (
        isinstance(value, torch.Tensor)
        and (value.dtype, value.dim()) == (example.dtype, len(sizes))
        and all(size in (None, own) for size, own in zip(sizes, value.shape, strict=True))
    ):
        given = f"{value.dtype} {list(value.shape)}" if isinstance(value, torch.Tensor) else type(value).__name__
        wanted = f"{example.dtype} {list(example.shape)}"
        raise InputError(f"its input {quote(name)} is {given}, but it was exported for {wanted}; give that")
