"""Reads the values of a model's variables from the solution file of any solver."""

import re
from collections.abc import Sequence

from streamplan.models.errors import InputError

_NUMBER = r"[-+]?(?:[0-9]{1,30}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,2})?"
_NAMED = re.compile(
    rf"""(?<![\w.])([A-Za-z_]\w*(?:\([\w.,#]*\))?)(?:"[^<>]{{0,200}}? value="|["\s:=,*]+)({_NUMBER})(?![\w.])"""
)
"""A name and its value, as HiGHS, CBC, SCIP, Gurobi, GLPK, CPLEX's XML, JSON and CSV print them."""
_IN_TURN = re.compile(r"^solution: *(\[[-0-9,\s]*\]|-?[0-9]+)", re.MULTILINE)
"""CP-SAT's response lists all values in the order of the variables."""


def values_in(text: str, names: Sequence[str]) -> dict[int, float]:
    """Return the values by position in `names`. Of a name's values the first counts, as dual ones come later."""
    if listed := re.findall(r"-?[0-9]{1,19}", " ".join(_IN_TURN.findall(text))):
        if len(listed) != len(names):
            raise InputError(
                f"it has {len(listed)} values, and the model {len(names)} variables; "
                "give the graph and the options with which the model was written"
            )
        return dict(enumerate(map(float, listed)))
    position, values = {name: at for at, name in enumerate(names)}, dict[int, float]()
    for name, number in _NAMED.findall(text):
        if name in position:
            values.setdefault(position[name], float(number))
    if not values:
        raise InputError("it gives no variable of the model a value; give a solver's solution file, with names")
    return values


def is_from_cpsat(text: str) -> bool:
    return _IN_TURN.search(text) is not None
