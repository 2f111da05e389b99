"""Bounds the symbolic sizes of an exported program. Their expressions are parsed, and never evaluated by Python."""

import ast
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import product

from streamplan.models.limits import MAX_WHOLE

Range = tuple[float, float]
MAX_EXPRESSION_CHARACTERS = 2000
_ANY: Range = (0, math.inf)
# Each of these takes its extremes at the ends of its operands' ranges.
_OPERATIONS: dict[str, Callable[[float, float], float]] = {
    "Add": lambda left, right: left + right,
    "Mul": lambda left, right: left * right if left and right else 0,
    "Max": max,
    "Min": min,
    "FloorDiv": lambda left, right: left // right,
    "CleanDiv": lambda left, right: left // right,
    "CeilDiv": lambda left, right: -(-left // right),
}


@dataclass
class Bounds:
    """The ranges of a program's symbols. One that an input's shape sets has only the example's size."""

    ranges: Mapping[str, Range] = field(default_factory=dict)
    _known: dict[str, int | None] = field(default_factory=dict)

    def upper(self, expression: str) -> int | None:
        """Return the most that a size can be, if it has a bound. It is written as by SymPy's `srepr`."""
        if expression not in self._known:
            try:
                most = self._range(ast.parse(expression[:MAX_EXPRESSION_CHARACTERS], mode="eval").body)[1]
            except (ArithmeticError, RecursionError, SyntaxError, TypeError, ValueError):
                most = math.inf
            self._known[expression] = int(most) if 0 <= most < MAX_WHOLE // 2 else None
        return self._known[expression]

    def _range(self, node: ast.expr) -> Range:
        match node:
            case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                return self.ranges.get(name, _ANY)
            case ast.Call(ast.Name("Integer"), [number]):
                return (float(ast.literal_eval(number)),) * 2
            case ast.Call(ast.Name(name), operands) if name in _OPERATIONS:
                return reduce(lambda left, right: _apply(name, left, right), map(self._range, operands))
        raise ValueError("it is no arithmetic that is known here")


def _apply(operation: str, left: Range, right: Range) -> Range:
    ends = [_OPERATIONS[operation](*pair) for pair in product(left, right)]
    return (-math.inf, math.inf) if any(map(math.isnan, ends)) else (min(ends), max(ends))
