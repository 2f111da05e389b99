"""Compiles an exported program with torchair, under a plan's scopes and waits. Copied into generated files.

torchair sees the graph after dynamo and AOT, where ops are decomposed and have new names. So each planned op is
compiled inside a module of its own, whose name every node that comes of it keeps in `nn_module_stack`.

The plan also has `cores`: how many cube and vector cores the chip has.
"""

import copy
import importlib
import operator
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch

from streamplan.exporters.pytorch.program import PlanError, PlannedProgram
from streamplan.importers.pytorch.blocks import kernel_of

_TAG = re.compile(r"planned_op_(\d+)")


class ScopedModule(PlannedProgram):
    """It compiles at the first call. `config` is a `torchair.CompilerConfig`, and is not changed."""

    def __init__(
        self, exported: Any, plan_data: Mapping[str, Any], config: Any = None, *, example_inputs: Any = ()
    ) -> None:
        super().__init__(exported, plan_data, example_inputs)
        torchair = importlib.import_module("torchair")
        config = torchair.CompilerConfig() if config is None else copy.deepcopy(config)
        if config.mode.value != "max-autotune":
            raise PlanError(f"scopes are for mode 'max-autotune'; for {config.mode.value!r}, export with --to torch")
        has_ops = all(hasattr(torch.ops.air, name) for name in ("scope_enter", "scope_exit", "record", "wait"))
        if not has_ops or not hasattr(config, "post_grad_custom_pre_pass"):
            raise PlanError("this torchair lacks custom passes, scopes or air.record and air.wait; upgrade torch_npu")
        users_pass, self.applied = config.post_grad_custom_pre_pass.value, False

        def plan_pass(module: Any, example_inputs: Any, config: Any) -> None:
            apply_scopes(module, plan_data)
            self.applied = True
            if users_pass is not None:
                users_pass(module, example_inputs, config)

        config.post_grad_custom_pre_pass = plan_pass
        tagged = _tagged(self.flat, self.nodes)
        backend = torchair.get_npu_backend(compiler_config=config)
        self._compiled = torch.compile(tagged.forward, backend=backend, fullgraph=True, dynamic=False)

    def _run(self, inputs: list[Any]) -> Sequence[Any]:
        outputs: Sequence[Any] = self._compiled(*inputs)
        if self.nodes and not self.applied:
            raise PlanError("torchair ran the model without the plan's pass; turn off eager fallback and data dumps")
        return outputs


class _PlannedOp(torch.nn.Module):
    def __init__(self, target: Any) -> None:
        super().__init__()
        self.target = target

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.target(*args, **kwargs)


def _tagged(module: Any, calls: Sequence[Any]) -> Any:
    """The flat graph in the order of launch. AOT keeps that order, and the plan's edges make it a legal one."""
    graph, copies, parts = torch.fx.Graph(), dict[Any, Any](), dict[str, Any]()
    for node in module.graph.nodes:
        if node.op == "placeholder":
            copies[node] = graph.placeholder(f"input_{len(copies)}")
        elif node.op == "get_attr":
            parts[node.target] = operator.attrgetter(node.target)(module)
            copies[node] = graph.get_attr(node.target)
    for at, call in enumerate(calls):
        parts[f"planned_op_{at}"] = _PlannedOp(kernel_of(call))
        args, kwargs = torch.fx.node.map_arg((call.args, call.kwargs), copies.__getitem__)
        copies[call] = graph.call_module(f"planned_op_{at}", args, dict(kwargs))
        for pick in call.users:
            if pick.target is operator.getitem:
                copies[pick] = graph.call_function(operator.getitem, (copies[call], pick.args[1]))
    graph.output(torch.fx.node.map_arg(list(module.graph.nodes)[-1].args[0], copies.__getitem__))
    return torch.fx.GraphModule(parts, graph)


class _Kernel(NamedTuple):
    stream: int
    rank: int
    """From 1, on its stream."""
    node: Any


def apply_scopes(module: Any, plan: Mapping[str, Any]) -> None:
    """Put each node of the post-grad graph in its op's scopes, and order the kernels as the plan does."""
    write_back = {"stream": 0, "waits": range(len(plan["ops"])), "limit": None}
    ops: list[Any] = [*plan["ops"], write_back]
    graph, owner = module.graph, _owners(module.graph, len(plan["ops"]))
    records = dict[Any, Any]()
    for node, awaited in _missing_order(owner, ops).items():
        for earlier in (earlier for earlier in awaited if earlier not in records):
            with graph.inserting_after(earlier):
                records[earlier] = graph.call_function(torch.ops.air.record.default)
            owner[records[earlier]] = owner[earlier]
        with graph.inserting_before(node):
            wait = graph.call_function(torch.ops.air.wait.default, ([records[earlier] for earlier in awaited],))
        owner[wait] = owner[node]
    nodes = [node for node in graph.nodes if node in owner]
    for (limit, _), run in groupby(nodes, lambda node: (ops[owner[node]]["limit"], ops[owner[node]]["stream"])):
        if limit:
            cores = [str(own or every) for own, every in zip(limit, plan["cores"], strict=True)]
            _enclose(graph, list(run), ["_op_aicore_num", "_op_vectorcore_num"], cores, owner)
    nodes = [node for node in graph.nodes if node in owner]
    for stream, run in groupby(nodes, lambda node: ops[owner[node]]["stream"]):
        _enclose(graph, list(run), ["_user_stream_label"], [f"streamplan_{stream}"], owner)
    graph.lint()
    module.recompile()


def _enclose(graph: Any, run: Sequence[Any], keys: list[str], values: list[str], owner: dict[Any, int]) -> None:
    with graph.inserting_before(run[0]):
        owner[graph.call_function(torch.ops.air.scope_enter.default, (keys, values))] = owner[run[0]]
    with graph.inserting_after(run[-1]):
        owner[graph.call_function(torch.ops.air.scope_exit.default)] = owner[run[-1]]


def _owners(graph: Any, count: int) -> dict[Any, int]:
    """The op that each call came of. What AOT adds at the end, to write inputs back, has the position `count`."""
    owner, last = dict[Any, int](), -1
    for node in (node for node in graph.nodes if node.op == "call_function"):
        tag = _TAG.search(" ".join(str(path) for path, _ in (node.meta.get("nn_module_stack") or {}).values()))
        if node.target is operator.getitem:
            at = last
        else:
            at = int(tag[1]) if tag and node.target is not torch.ops.aten.copy_.default else count
        if not last <= at <= count or (last < 0 < count == at):
            stray = next((one for one, place in owner.items() if place == count), node)
            advice = "turn off npu_fx_pass, and keep .item() out of the model; or export with --to torch"
            raise PlanError(f"the graph cannot be traced to the planned ops at node {stray.name!r}; {advice}")
        owner[node] = last = at
    return owner


def _is_kernel(node: Any) -> bool:
    """A view launches nothing, so there is nothing to wait for, or to hold back."""
    if node.target is operator.getitem or node.target is torch.ops.aten._unsafe_view.default:
        return False
    values = torch.utils._pytree.tree_leaves(node.meta.get("val"))
    return not getattr(node.target, "is_view", False) and any(isinstance(value, torch.Tensor) for value in values)


def _missing_order(owner: Mapping[Any, int], ops: Sequence[Mapping[str, Any]]) -> dict[Any, list[Any]]:
    """For a kernel, those that the plan puts before it and no path of edges does.

    GE orders a stream as it likes within the edges, and makes the events of data edges itself. A clock holds, for
    each stream, the rank of the last kernel that is known to be done.
    """
    nodes_of = defaultdict[int, list[Any]](list)
    for node, at in owner.items():
        nodes_of[at].append(node)
    clocks, missing = dict[Any, dict[int, int]](), dict[Any, list[Any]]()
    ranks, position = defaultdict[int, int](int), {node: at for at, node in enumerate(owner)}
    due, done = defaultdict[int, set[_Kernel]](set), list[set[_Kernel]]()
    for at, op in enumerate(ops):
        stream = op["stream"]
        due[stream] = due[stream].union(*(done[earlier] for earlier in op["waits"]))
        for node in nodes_of[at]:
            clock = _latest([clocks.get(source, {}) for source in node.all_input_nodes])
            if _is_kernel(node):
                for earlier in sorted(due[stream], key=lambda kernel: -position[kernel.node]):
                    if clock.get(earlier.stream, 0) < earlier.rank:
                        missing.setdefault(node, []).append(earlier.node)
                        clock = _latest([clock, clocks[earlier.node]])
                clock[stream] = ranks[stream] = ranks[stream] + 1
                due[stream] = {_Kernel(stream, ranks[stream], node)}
            clocks[node] = clock
        done.append(due[stream])
    return missing


def _latest(clocks: Sequence[Mapping[int, int]]) -> dict[int, int]:
    return {stream: max(clock.get(stream, 0) for clock in clocks) for stream in set[int]().union(*clocks)}
