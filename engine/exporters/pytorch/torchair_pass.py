"""Compiles an exported program with torchair, under a plan. Copied into generated files.

torchair sees the graph after dynamo and AOT, where ops are decomposed and have new names. So each planned op is
compiled inside a module of its own, whose name every node that comes of it keeps in `nn_module_stack`. A pass puts
those nodes in a scope, and torchair copies the scope's attributes to every GE node that it makes of them.

The plan also has `cores`: how many cube and vector cores the chip has.
"""

import copy
import importlib
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import fx

from streamplan.exporters.pytorch.program import Exportable, PlanError, PlannedProgram
from streamplan.exporters.pytorch.torchair_graph import OP_ATTRIBUTE, STREAM_ATTRIBUTE, apply_order, stream_label
from streamplan.importers.pytorch.blocks import attribute_of, kernel_of, parts, picked_by

_TAG = re.compile(r"planned_op_(\d+)")
_HOOKS = ("post_grad_custom_pre_pass", "post_grad_custom_post_pass")
_CHECKS = ("_assert_tensor_metadata", "_assert_scalar", "sym_constrain_range", "sym_constrain_range_for_size")
"""`torch.export` adds these, as before every cast. Tracing has carried them out, and torchair cannot convert them."""


class ScopedModule(PlannedProgram):
    """Runs a model by a plan under torchair, which compiles it at the first call.

    `config` is a `torchair.CompilerConfig`, and is not changed.
    """

    def __init__(
        self, exported: Exportable, plan_data: Mapping[str, Any], config: Any = None, *, example_inputs: object = ()
    ) -> None:
        super().__init__(exported, plan_data, example_inputs)
        torchair = importlib.import_module("torchair")
        config = torchair.CompilerConfig() if config is None else config
        if config.mode.value != "max-autotune":
            raise PlanError(f"scopes are for mode 'max-autotune'; for {config.mode.value!r}, export with --to torch")
        if not hasattr(torch.ops.air, "scope_enter") or not all(hasattr(config, hook) for hook in _HOOKS):
            raise PlanError("this torchair lacks custom passes or scopes; upgrade torch_npu")
        if config.ge_config.enable_single_stream:
            raise PlanError("GE refuses stream labels under ge_config.enable_single_stream; turn it off")
        self._backend = _Backend(torchair, plan_data, copy.deepcopy(config))
        tagged = _tagged(self.flat, self.nodes)
        self._compiled = torch.compile(tagged.forward, backend=self._backend, fullgraph=True, dynamic=False)

    def _run(self, inputs: list[Any]) -> Sequence[Any]:
        try:
            outputs: Sequence[Any] = self._compiled(*inputs)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            if isinstance(error.inner_exception, PlanError):
                raise error.inner_exception from None
            raise
        if self.nodes and not self._backend.applied:
            raise PlanError("the model ran without the plan, because torch.compile is off or fell back to eager mode")
        return outputs


class _Backend:
    """torchair's backend, with a pass before its own, a pass after them, and then the edit of the GE graph."""

    def __init__(self, torchair: Any, plan: Mapping[str, Any], config: Any) -> None:
        self._torchair, self._cores = torchair, plan["cores"]
        self._ops: list[Any] = [*plan["ops"], {"stream": 0, "waits": range(len(plan["ops"])), "limit": None}]
        """The last stands for what AOT adds at the end, to write inputs back."""
        self._writers = dict[fx.Node, tuple[fx.Node, fx.Node]]()
        """For each write to an input: the two ends of the scope of the op that made it."""
        self._ge_graph: Any = None
        self.applied = False
        self._users_pre_pass, self._users_post_pass = (getattr(config, hook).value for hook in _HOOKS)
        config.post_grad_custom_pre_pass, config.post_grad_custom_post_pass = self._pre_pass, self._post_pass
        self._compile = torchair.get_npu_backend(compiler_config=config)

    def __call__(self, module: fx.GraphModule, example_inputs: Sequence[object]) -> Any:
        """Compile, and write the order into the GE graph, which torchair hands to GE only at the first run."""
        self._ge_graph = None
        compiled = self._compile(module, example_inputs)
        if self._ge_graph is None:
            raise PlanError("torchair would run the model without the plan; turn off debug.data_dump and fx_summary")
        apply_order(self._ge_graph, self._ops)
        self.applied = True
        return compiled

    def _pre_pass(self, module: fx.GraphModule, example_inputs: object, config: object) -> None:
        graph = module.graph
        for node in [node for node in graph.nodes if _is_check(node)]:
            graph.erase_node(node)
        owner, scopes = _owners(graph, len(self._ops) - 1), {}
        for at, nodes in groupby(owner, owner.__getitem__):
            run, attributes = list(nodes), self._attributes(at)
            with graph.inserting_before(run[0]):
                start = graph.call_function(torch.ops.air.scope_enter.default, ([*attributes], [*attributes.values()]))
            with graph.inserting_after(run[-1]):
                scopes[at] = start, graph.call_function(torch.ops.air.scope_exit.default)
        writes = (node for node in owner if node.target is torch.ops.aten.copy_.default)
        values = {node: value for node in writes if isinstance(value := node.args[1], fx.Node) and value in owner}
        self._writers = {node: scopes[owner[value]] for node, value in values.items()}
        module.recompile()
        if self._users_pre_pass is not None:
            self._users_pre_pass(module, example_inputs, config)

    def _attributes(self, at: int) -> dict[str, str]:
        op = self._ops[at]
        attributes = {STREAM_ATTRIBUTE: stream_label(op["stream"]), OP_ATTRIBUTE: str(at)}
        if op["limit"]:
            cube, vector = (str(own or every) for own, every in zip(op["limit"], self._cores, strict=True))
            attributes |= {"_op_aicore_num": cube, "_op_vectorcore_num": vector}
        return attributes

    def _post_pass(self, module: fx.GraphModule, example_inputs: object, config: object) -> None:
        if self._users_post_pass is not None:
            self._users_post_pass(module, example_inputs, config)
        self._keep_copies(module.graph)
        module.recompile()

        def note_ge_graph() -> None:
            """Marks the place where torchair calls the converter below, and computes nothing."""

        def converter() -> None:
            self._ge_graph = importlib.import_module("torchair.ge._ge_graph").get_default_ge_graph()

        self._torchair.register_fx_node_ge_converter(note_ge_graph)(converter)
        with module.graph.inserting_before(module.graph.output_node()):
            module.graph.call_function(note_ge_graph)

    def _keep_copies(self, graph: fx.Graph) -> None:
        """Put back the copy in `buffer.copy_(value)`, which torchair takes for needless.

        torchair lets the node that makes an input's new value write into that input. The plan keeps the readers of the
        old value before the copy, but not before the op that computes `value`.
        """
        position = {node: at for at, node in enumerate(graph.nodes)}
        for write, (start, end) in self._writers.items():
            if write in position and position[write.args[1]] < position[start]:
                with graph.inserting_before(end):
                    write.update_arg(1, graph.call_function(torch.ops.aten._to_copy.default, (write.args[1],)))


def _is_check(node: fx.Node) -> bool:
    return getattr(node.target, "namespace", None) == "aten" and getattr(node.target, "_opname", None) in _CHECKS


class _PlannedOp(torch.nn.Module):
    def __init__(self, target: Callable[..., object]) -> None:
        super().__init__()
        self.target = target

    def forward(self, *args: object, **kwargs: object) -> object:
        return self.target(*args, **kwargs)


def _tagged(module: fx.GraphModule, calls: Sequence[fx.Node]) -> fx.GraphModule:
    """Rebuild the graph in launch order, with a module for each op. AOT keeps that order, which is a legal one."""
    graph, copies, attributes = fx.Graph(), dict[fx.Node, fx.Node](), dict[str, Any]()
    for node in module.graph.nodes:
        if node.op == "placeholder":
            copies[node] = graph.placeholder(f"input_{len(copies)}")
        elif node.op == "get_attr":
            attributes[node.target] = attribute_of(module, node)
            copies[node] = graph.get_attr(node.target)
    for at, call in enumerate(calls):
        attributes[f"planned_op_{at}"] = _PlannedOp(kernel_of(call))
        args, kwargs = fx.map_arg((call.args, call.kwargs), copies.__getitem__)
        copies[call] = graph.call_module(f"planned_op_{at}", args, dict(kwargs))
        for pick in parts(call):
            source, index = picked_by(pick)
            copies[pick] = graph.call_function(operator.getitem, (copies[source], index))
    graph.output(fx.map_arg(list(module.graph.nodes)[-1].args[0], copies.__getitem__))
    return fx.GraphModule(attributes, graph)


def _owners(graph: fx.Graph, count: int) -> dict[fx.Node, int]:
    """Find the op that each call came from. What AOT adds at the end, to write inputs back, gets position `count`."""
    owner, last = dict[fx.Node, int](), -1
    for node in (node for node in graph.nodes if node.op == "call_function"):
        tag = _TAG.search(" ".join(str(path) for path, _ in (node.meta.get("nn_module_stack") or {}).values()))
        if node.target is operator.getitem:
            at = last
        else:
            at = int(tag[1]) if tag and node.target is not torch.ops.aten.copy_.default else count
        if not last <= at <= count or (last < 0 < count == at):
            stray = next((one for one, place in owner.items() if place == count), node)
            advice = "turn off npu_fx_pass, or export with --to torch"
            raise PlanError(f"the graph cannot be traced to the planned ops at node {stray.name!r}; {advice}")
        owner[node] = last = at
    return owner
