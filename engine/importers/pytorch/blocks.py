"""Reads the nodes of an exported graph, and opens its blocks, such as `autocast`. It is copied into generated files.

torch.export writes a block as one call with a graph inside. Opened, its calls are nodes of the outer graph, and each
remembers the autocast settings that it runs under. Gradient modes are dropped, since a plan is for inference.
"""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch
    from torch import fx

BLOCKS = frozenset(
    {
        *("wrap_with_autocast", "wrap_with_set_grad_enabled", "wrap", "hints_wrapper", "strict_mode"),
        *("invoke_subgraph", "wrap_activation_checkpoint", "tag_activation_checkpoint"),
    }
)
"""The higher-order operators that run their one body once, on their operands."""
BLOCK_MARKS = frozenset(
    {
        *("_enter_autocast", "_exit_autocast", "_enter_inference_mode", "_exit_inference_mode"),
        *("_set_grad_enabled", "set_grad_enabled"),
    }
)
"""The calls that begin and end a block which torch.export has not wrapped."""

Autocast = tuple[tuple[str, "torch.dtype", bool], ...]
"""The device type, dtype and switch of each enclosing autocast, from the outermost."""


class UniqueNames:
    """Hands out distinct node names, the same with and without a block. A second `mul` becomes `mul__2`."""

    def __init__(self) -> None:
        self._uses = Counter[str]()

    def take(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else self.take(f"{name}__{self._uses[name]}")


def open_blocks(module: "fx.GraphModule") -> "fx.GraphModule":
    """Copy a graph module with its blocks opened. Run each call of the copy through `kernel_of`."""
    if not any(_special_name(node) in BLOCKS | BLOCK_MARKS for node in module.graph.nodes):
        return module
    import torch

    opener = _Opener(torch.fx.Graph())
    inputs = [opener.copy(node, {}) for node in module.graph.nodes if node.op == "placeholder"]
    opener.graph.output(opener.inline(module, inputs))
    return torch.fx.GraphModule(opener.attributes, opener.graph)


def attribute_of(module: "fx.GraphModule", node: "fx.Node") -> Any:
    """Fetch what a `get_attr` node stands for: a tensor, or the body of a branch or a loop."""
    return operator.attrgetter(str(node.target))(module)


def parts(node: "fx.Node") -> list["fx.Node"]:
    """List the `getitem`s that pick a call's results, also from nested lists. They belong to the call's op."""
    return [one for user in node.users if user.target is operator.getitem for one in (user, *parts(user))]


def picked_by(getitem: "fx.Node") -> tuple["fx.Node", Any]:
    """Return the call whose results a `getitem` picks from, and the index that it picks."""
    return getitem.all_input_nodes[0], getitem.args[1]


def autocast_of(node: "fx.Node") -> Autocast:
    settings: Autocast = node.meta.get("autocast", ())
    return settings


def kernel_of(node: "fx.Node", function: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Return the node's operator, or `function`, wrapped in the autocast of the blocks that the node was in."""
    kernel = node.target if function is None else function
    assert callable(kernel)
    for setting in reversed(autocast_of(node)):
        kernel = _with_autocast(kernel, *setting)
    return kernel


def _with_autocast(
    kernel: Callable[..., Any], device_type: str, dtype: "torch.dtype", enabled: bool
) -> Callable[..., Any]:
    import torch

    def call(*args: Any, **kwargs: Any) -> Any:
        # Autocast's cache would hand one stream's cast of a weight to another stream.
        with torch.autocast(device_type, dtype, enabled, cache_enabled=False):
            return kernel(*args, **kwargs)

    return call


def _special_name(node: "fx.Node") -> str:
    """Name what a node calls, or return "" if that is an ordinary operator."""
    is_special = node.op == "call_function" and getattr(node.target, "namespace", "higher_order") == "higher_order"
    return node.target.__name__ if is_special and callable(node.target) else ""


class _Opener:
    def __init__(self, graph: "fx.Graph") -> None:
        self.graph, self.attributes = graph, dict[str, Any]()
        self._names = UniqueNames()
        self._autocasts: dict[fx.Node, tuple[Any, ...]] = {}

    def inline(self, module: "fx.GraphModule", operands: Sequence[Any]) -> Any:
        """Add the module's calls to the graph, and return what stands for its results."""
        import torch

        nodes = list(module.graph.nodes)
        copies = dict(zip((node for node in nodes if node.op == "placeholder"), operands, strict=True))
        for node in nodes:
            if node.op == "get_attr":
                name = f"attribute_{len(self.attributes)}"
                self.attributes[name] = attribute_of(module, node)
                copies[node] = self.graph.create_node("get_attr", name)
            elif node.op == "call_function":
                copies[node] = self._call(node, copies)
        return torch.fx.map_arg(nodes[-1].args[0], copies.__getitem__)

    def copy(self, node: "fx.Node", copies: dict["fx.Node", Any]) -> Any:
        copy = self.graph.node_copy(node, copies.__getitem__)
        copy.name = self._names.take(node.name)
        if node.op == "call_function":
            copy.meta["autocast"] = tuple(self._autocasts.values())
        return copy

    def _call(self, node: "fx.Node", copies: dict["fx.Node", Any]) -> Any:
        import torch

        kind, given = _special_name(node), list["fx.Node"]()
        torch.fx.map_arg((node.args, node.kwargs), given.append)
        if kind == "getitem" and isinstance(results := copies[given[0]], tuple | list):
            return results[picked_by(node)[1]]
        if kind in ("wrap_with_autocast", "_enter_autocast"):
            self._autocasts[node] = node.args[:3]
        elif kind == "_exit_autocast":
            self._autocasts.pop(given[0], None)
        if kind in BLOCK_MARKS:
            return None
        if kind in BLOCKS:
            body, operands = self.attributes[copies[given[0]].target], [copies[one] for one in given[1:]]
            is_plain = len(operands) == sum(inner.op == "placeholder" for inner in body.graph.nodes)
            results = self.inline(body, operands) if is_plain else self.copy(node, copies)
            self._autocasts.pop(node, None)
            return results
        return self.copy(node, copies)
