"""Evaluates the arithmetic on sizes in a kernel file. It is parsed and walked, never run as code."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from typing import Any

from streamplan.models.errors import InputError, listing, quote, suggestion

MAX_LENGTH = 300
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {
    ("ceil", 1): math.ceil,
    ("floor", 1): math.floor,
    ("min", 2): min,
    ("max", 2): max,
    ("align", 2): lambda value, unit: math.ceil(value / unit) * unit,
}
_ADVICE = "use numbers, names, + - * / // %, ceil(x), floor(x), min(x, y), max(x, y) and align(x, unit)"

_Term = Callable[[Mapping[str, int]], Fraction]


class Formula:
    """An expression over sizes, whose value is exact and never negative. `what` names it in messages."""

    def __init__(self, given: str | float, what: str, names: Collection[str]) -> None:
        self._this, self._names = f"{what}, {quote(given)},", names
        if len(text := " ".join(str(given).split())) > MAX_LENGTH:
            raise InputError(f"{self._this} is too long; give at most {MAX_LENGTH} characters")
        try:
            tree = ast.parse(text, mode="eval")
        except (SyntaxError, ValueError):
            raise InputError(f"{self._this} is not understood; {_ADVICE}") from None
        self._term = self._read(tree.body)

    def __call__(self, values: Mapping[str, int]) -> Fraction:
        try:
            value = self._term(values)
        except ZeroDivisionError:
            raise InputError(f"{self._this} divides by 0; guard it with max(x, 1)") from None
        if not 0 <= value < 10**18:
            raise InputError(f"{self._this} is {'negative' if value < 0 else 'too large'}; keep it from 0 to 1e18")
        return value

    def _read(self, node: ast.expr) -> _Term:
        match node:
            case ast.Constant(int() | float() as number) if not isinstance(number, bool) and number != math.inf:
                exact = Fraction(str(number))
                return lambda _: exact
            case ast.Name(name):
                if name not in self._names:
                    advice = suggestion(name, self._names, f"it may use {listing(list(self._names))}")
                    raise InputError(f"{self._this} has the unknown name {quote(name)}; {advice}")
                return lambda values: Fraction(values[name])
            case ast.UnaryOp(ast.USub(), operand):
                return self._applied(operator.neg, [operand])
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return self._applied(_OPERATORS[type(sign)], [left, right])
            case ast.Call(ast.Name(name), arguments, []) if (name, len(arguments)) in _FUNCTIONS:
                return self._applied(_FUNCTIONS[name, len(arguments)], arguments)
        raise InputError(f"{self._this} is not understood; {_ADVICE}")

    def _applied(self, function: Callable[..., Any], nodes: list[ast.expr]) -> _Term:
        terms = list(map(self._read, nodes))
        return lambda values: Fraction(function(*[term(values) for term in terms]))
