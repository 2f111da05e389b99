"""Finds the order that calls need beyond their data edges, because they write memory that others use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from streamplan.importers.pytorch.effects import Effects, effects_of, switches_mode
from streamplan.importers.pytorch.program import TorchProgram

_GENERATOR, _MODE = "\0random numbers", "\0mode"


def hazards(program: TorchProgram) -> Iterator[tuple[int, int]]:
    """Yield the pairs of calls that touch the same memory, one of them to write it, in the program's order.

    A view has its base's memory, however many views lie between, and even if the two do not overlap.
    """
    writer: dict[str, int] = {}
    readers: dict[str, list[int]] = defaultdict(list)
    for at, (read, written) in enumerate(_accesses(program)):
        for storage in read | written:
            if storage in writer:
                yield writer[storage], at
            if storage in written:
                yield from ((reader, at) for reader in readers.pop(storage, ()))
                writer[storage] = at
            else:
                readers[storage].append(at)


def _accesses(program: TorchProgram) -> Iterator[tuple[set[str], set[str]]]:
    """Yield for each call the storages that it reads and those that it writes."""
    all_effects = [effects_of(call) for call in program.calls]
    changing = _changing(program, all_effects)
    memory = {value: {storage} for value, storage in program.storages.items()}
    last_use = {value: at for at, call in enumerate(program.calls) for value in call.inputs}
    reachable_until: dict[str, int] = {}
    for value, at in last_use.items():
        storage = program.storages.get(value, value)
        reachable_until[storage] = max(at, reachable_until.get(storage, 0))
    for at, (call, effects) in enumerate(zip(program.calls, all_effects, strict=True)):
        of = {
            name: changing & set[str]().union(*(memory.get(one, [one]) for one in values if one in program.tensors))
            for name, values in call.arguments.items()
        }
        written = program.objects.intersection(call.inputs).union(*(of.get(name, ()) for name in effects.writes))
        states = [_GENERATOR] * effects.is_random + [_MODE] * switches_mode(call)
        yield {_MODE}.union(*of.values()), written.union(states)
        shared = set[str]().union(*(of.get(name, ()) for name in effects.shares))
        # Storages that only these outputs can still reach go together from now on, so one of them stands for all.
        # Without this, each call in a chain of unknown operators would carry the weights of all before it.
        shared.difference_update(sorted(one for one in shared & written if reachable_until.get(one, 0) <= at)[1:])
        until = max((last_use.get(value, 0) for value in call.outputs), default=0)
        reachable_until.update({storage: max(until, reachable_until.get(storage, 0)) for storage in shared})
        memory.update((value, shared or {value}) for value in call.outputs)


def _changing(program: TorchProgram, all_effects: Sequence[Effects]) -> set[str]:
    """Find the storages that some call may write. The others order nothing."""
    values: set[str] = set()
    for call, effects in zip(program.calls[::-1], all_effects[::-1], strict=True):
        names = effects.writes if values.isdisjoint(call.outputs) else (*effects.writes, *effects.shares)
        values.update(value for name in names for value in call.arguments.get(name, ()))
    return {program.storages.get(value, value) for value in values}
