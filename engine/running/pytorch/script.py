"""Compiles consecutive ATen calls into one TorchScript function, which runs in C++ and holds no GIL.

The source is made of numbered variables, literals and the names of registered operators alone. It is compiled by
`torch.jit.CompilationUnit`, and run with the optimiser off, so its kernels are those that were planned.
"""

import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from streamplan.importers.pytorch.blocks import kernel_of, parts, picked_by

_NUMBERS = ((bool | torch.SymBool, "bool"), (int | torch.SymInt, "int"), (float | torch.SymFloat, "float"))
_SYMBOLS = {operator.add: "+", operator.sub: "-", operator.mul: "*", operator.floordiv: "//", operator.mod: "%"}
_SYMBOLS |= {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}
_NOW = "torch.ops.prim.TimePoint()"


class UnscriptableError(Exception):
    """TorchScript cannot make this call."""


def script(
    calls: Sequence[fx.Node], inputs: Sequence[fx.Node], outputs: Sequence[fx.Node], timed: bool
) -> Callable[..., Any]:
    """Compile calls of one precision. If `timed`, the last result is the clock in ns before each and at the end."""
    names = {node: f"v{at}" for at, node in enumerate([*inputs, *(one for c in calls for one in (c, *parts(c)))])}
    lines = [f"def segment({', '.join(f'{names[node]}: {_type(node)}' for node in inputs)}):"]
    for at, call in enumerate(calls):
        steps = [*[f"t{at} = {_NOW}"] * timed, f"{names[call]} = {_call(call, names)}"]
        for part in parts(call):
            source, index = picked_by(part)
            steps.append(f"{names[part]} = {names[source]}[{int(index)}]")
        lines += [f"  {step}" for step in steps]
    # What nobody reads is returned too, or the compiler would drop the op.
    unread = [node for node in names if not node.users]
    clock = f"[{''.join(f't{at}, ' for at in range(len(calls)))}{_NOW}]," * timed
    lines.append(f"  return ({''.join(f'{names[node]}, ' for node in [*outputs, *unread])}{clock})\n")
    try:
        unit = torch.jit.CompilationUnit()
        unit.define("\n".join(lines), {"torch": torch}.get)
    except RuntimeError as error:
        raise UnscriptableError(str(error)) from None
    function = unit.segment
    function._set_ignore_amp(True)  # TorchScript has its own rules of autocast; the dispatcher's are eager's.
    return kernel_of(calls[0], function)


def failed_call(calls: Sequence[fx.Node], timed: bool, error: BaseException) -> fx.Node:
    """Find the call that TorchScript's traceback points at."""
    line = int(found[1]) - 2 if (found := re.search(r'File "<string>", line (\d+)', str(error))) else 0
    for call in calls:
        if (line := line - (1 + timed + len(parts(call)))) < 0:
            return call
    return calls[-1]


def _type(node: fx.Node) -> str:
    example = node.meta.get("val")
    if name := next((name for kind, name in ((torch.Tensor, "Tensor"), *_NUMBERS) if isinstance(example, kind)), None):
        return name
    raise UnscriptableError(node.name)


def _call(node: fx.Node, names: dict[fx.Node, str]) -> str:
    if node.target in _SYMBOLS:
        return f" {_SYMBOLS[node.target]} ".join(_literal(value, names) for value in node.args)
    if not isinstance(node.target, torch._ops.OpOverload) or node.target.namespace != "aten":
        raise UnscriptableError(node.name)
    schema = node.target._schema
    declared = {argument.name: str(argument.type) for argument in schema.arguments}
    given = [_literal(value, names, kind) for value, kind in zip(node.args, declared.values(), strict=False)]
    if not node.kwargs.keys() <= declared.keys():
        raise UnscriptableError(node.name)
    given += [f"{name}={_literal(value, names, declared[name])}" for name, value in node.kwargs.items()]
    return f"torch.ops.{schema.name.replace('::', '.')}({', '.join(given)})"


def _literal(value: object, names: dict[fx.Node, str], declared: str = "") -> str:
    if isinstance(value, fx.Node):
        return names[value]
    if isinstance(value, list | tuple):
        items = f"[{', '.join(_literal(item, names, declared) for item in value)}]"
        kind = re.fullmatch(r"(?:Optional\[)?(List\[(?:Optional\[Tensor\]|int|float|bool)\])\]?", declared)
        return f"torch.jit.annotate({kind[1]}, {items})" if kind else items
    if type(value) is int and re.fullmatch(r"(Optional\[|List\[)*float\]*", declared):
        value = float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if value is None or isinstance(value, bool | int | float | torch.dtype | torch.layout | torch.memory_format):
        return str(value)
    if isinstance(value, torch.device):
        return f'torch.device("{value}")'
    if isinstance(value, str) and re.fullmatch(r"[\w ,.>-]*", value, re.ASCII):
        return f'"{value}"'
    raise UnscriptableError(type(value).__name__)
