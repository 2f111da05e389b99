"""Finds the memory that a program writes in place, and refuses splits between processes that would lose a write."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from streamplan.importers.pytorch.effects import effects_of
from streamplan.importers.pytorch.program import Call, TorchProgram
from streamplan.models.errors import InputError, quote

_ADVICE = "give both ops one group, or export the model after run_decompositions(), which has no in-place ops"


def _accesses(program: TorchProgram) -> Iterator[tuple[Call, list[str], list[str]]]:
    """Yield each call with the values that it writes, and those whose memory its outputs may share."""
    for call in program.calls:
        effects = effects_of(call)
        writes, shares = (
            [value for name in names for value in call.arguments.get(name, ()) if value in program.tensors]
            for names in (effects.writes, effects.shares)
        )
        yield call, writes, shares


def written(program: TorchProgram) -> set[str]:
    """Find the values that some call writes, directly or through a view. Weights of one storage go together."""
    bases: dict[str, set[str]] = {}
    found = set[str]()
    for call, writes, shares in _accesses(program):
        found.update(*(bases.get(value, [value]) for value in writes))
        shared = set[str]().union(*(bases.get(value, [value]) for value in shares))
        bases.update((value, shared or {value}) for value in call.outputs)
    stored = {program.storages[value] for value in found & program.storages.keys()}
    return found | {value for value, storage in program.storages.items() if storage in stored}


def require_separable(
    program: TorchProgram, names: Sequence[str], device_of: Mapping[str, int], outputs: Sequence[str]
) -> None:
    """Refuse a split over devices in which an op or an output would miss a write, as a sent tensor is a copy."""
    _require_one_generator(program, names, device_of)
    # A copy is a storage and the route by which it reached a device. It has the writes made before it was sent.
    copies: dict[str, set[tuple[str, str]]] = {}
    home: dict[str, int] = {}
    writers: dict[str, list[str]] = defaultdict(list)
    seen: dict[tuple[str, str], int] = {}
    when_made: dict[tuple[str, str], int] = {}

    def read(value: str, device: int, reader: str) -> set[tuple[str, str]]:
        own = copies.get(value, {(program.storages.get(value, value), str(device))})
        if home.get(value, device) != device:
            own = {(storage, f"{value} {device}") for storage, _ in own}
            for copy in own:
                seen.setdefault(copy, when_made[value, copy[0]])
        for copy in sorted(own):
            if missed := writers[copy[0]][seen.get(copy, 0) :]:
                raise InputError(
                    f"op {quote(missed[0])} writes in place to memory that {reader} needs, but the plan gives them"
                    f" separate copies of it on their devices; {_ADVICE}"
                )
        return own

    for name, (call, writes, shares) in zip(names, _accesses(program), strict=True):
        device = device_of[name]
        held = {value: read(value, device, f"op {quote(name)}") for value in call.inputs}
        changed = {copy for value in writes for copy in held[value]}
        for storage in {storage for storage, _ in changed}:
            writers[storage].append(name)
        seen.update((copy, len(writers[copy[0]])) for copy in changed)
        for value in call.outputs:
            copies[value] = {copy for one in shares for copy in held[one]} or {(value, str(device))}
            home[value] = device
            when_made.update(((value, storage), len(writers[storage])) for storage, _ in copies[value])
    for value in outputs:
        read(value, home[value], f"the output {quote(value)}")


def _require_one_generator(program: TorchProgram, names: Sequence[str], device_of: Mapping[str, int]) -> None:
    random = [name for name, call in zip(names, program.calls, strict=True) if effects_of(call).is_random]
    if other := next((name for name in random if device_of[name] != device_of[random[0]]), None):
        raise InputError(
            f"ops {quote(random[0])} and {quote(other)} draw from one random generator, but are on different devices;"
            " give them one group, or export the model in eval mode"
        )
