"""Finds a call's side effects: which arguments it writes, and whose memory its outputs share."""

import re
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from streamplan.importers.pytorch.library import require
from streamplan.importers.pytorch.program import Call

if TYPE_CHECKING:
    from torch._ops import OpOverload

# These may return their input, or write their statistics, though their schemas do not say so.
_MAY_RETURN_INPUT = re.compile(
    r"(feature_|alpha_|feature_alpha_)?dropout|type_as|_unsafe_view|atleast_.d|broadcast_tensors|meshgrid|einsum|sum_to_size"
)
_STATISTICS = ("running_mean", "running_var")
# These give their operator a copy of each argument that it writes.
_ON_COPIES = ("auto_functionalized", "auto_functionalized_v2")
_SWITCHES_MODE = re.compile(r".*\._(\w+_(in|de)crement_nesting|(enter|exit)_dual_level|set_\w+_enabled)")


class Effects(NamedTuple):
    writes: tuple[str, ...] = ()
    shares: tuple[str, ...] = ()
    is_random: bool = False


def effects_of(call: Call) -> Effects:
    """Name the arguments that a call writes and shares. An unknown operator may write and return any of them."""
    everything = tuple(call.arguments)
    if call.bodies:
        inner = [(body, one, effects_of(one)) for body in call.bodies for one in body.calls]
        writes = any(
            value in body.tensors
            for body, one, own in inner
            for name in own.writes
            for value in one.arguments.get(name, ())
        )
        return Effects(everything if writes else (), everything, any(own.is_random for *_, own in inner))
    if call.kind == "wait_tensor":  # The collective goes on writing until this returns.
        return Effects(everything, everything)
    if (effects := _declared(call.operator)) is None:
        return Effects(everything, everything)
    if call.kind in _ON_COPIES:
        return Effects(is_random=effects.is_random)
    if call.wraps:  # Its arguments do not have the names that the operator gives them.
        return Effects(everything if effects.writes else (), everything if effects.shares else (), effects.is_random)
    if _MAY_RETURN_INPUT.fullmatch(call.kind):
        effects = effects._replace(shares=everything)
    if call.switches.get("training") or call.switches.get("use_input_stats"):
        effects = effects._replace(writes=(*effects.writes, *_STATISTICS))
    is_off = call.switches.get("train") is False or ("attention" in call.kind and not call.switches.get("dropout_p"))
    return effects._replace(is_random=effects.is_random and not is_off)


def is_unknown(call: Call) -> bool:
    """Whether it calls an operator that this process has not registered."""
    return is_operator(call.operator) and _declared(call.operator) is None


def is_operator(target: str) -> bool:
    """Whether it has the form `namespace.name.overload`, which Python's own functions lack."""
    return bool(re.fullmatch(r"\w+\.\w+\.\w+", target, re.ASCII))


def switches_mode(call: Call) -> bool:
    """Whether it changes what later calls mean, as the two ends of a `vmap` do."""
    return bool(_SWITCHES_MODE.fullmatch(call.target))


def parameters_of(target: str) -> list[str]:
    """Name a registered operator's arguments in order, but for those that only receive a result."""
    operator = _registered(target)
    return [argument.name for argument in operator._schema.arguments if not argument.is_out] if operator else []


def _declared(target: str) -> Effects | None:
    operator = _registered(target)
    return _of_schema(operator) if operator else None


def _registered(target: str) -> "OpOverload | None":
    """Look the name up among the operators that are registered by now. Nothing is imported."""
    if not is_operator(target):
        return None
    require("torch")
    import torch

    namespace, name, overload = target.split(".")
    try:
        operator = getattr(getattr(getattr(torch.ops, namespace), name), overload)
    except (AttributeError, RuntimeError, TypeError):
        return None
    return operator if isinstance(operator, torch._ops.OpOverload) else None


@cache
def _of_schema(operator: "OpOverload") -> Effects:
    import torch

    schema = operator._schema
    aliased = tuple(argument.name for argument in schema.arguments if argument.alias_info)
    writes = tuple(one.name for one in schema.arguments if one.alias_info and one.alias_info.is_write)
    # Older custom operators, and those of c10d, write in place without a mark in their schemas.
    if not writes and operator.namespace != "aten" and (schema.name.endswith("_") or not schema.returns):
        aliased = writes = tuple(argument.name for argument in schema.arguments)
    return Effects(writes, aliased, torch.Tag.nondeterministic_seeded in operator.tags)
