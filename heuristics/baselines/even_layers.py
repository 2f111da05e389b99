"""The baseline that people write by hand: equal numbers of layers, in order, on all the devices.

It is the manual layer split in the CANN community's article on GE's automatic subgraph partitioning, and the default
of pipeline runtimes such as Megatron-LM: the embedding joins the first device, and the head the last.
"""

from collections.abc import Hashable, Sequence

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.layers import layer_names
from streamplan.heuristics.mapping.mapping import Mapping, MappingProposal
from streamplan.heuristics.mapping.problem import MappingProblem


def map_devices(problem: MappingProblem, start: Mapping | None, budget: Budget) -> MappingProposal:
    """Give each device an equal run of layers.

    Where they do not divide evenly, the first devices take one more; or later ones, if only that fits.
    """
    budget.spend(problem.size / 100)
    if not all(problem.allowed):
        return MappingProposal()
    layer, devices = _layers(problem), len(problem.devices)
    each, spare = divmod(max(layer, default=0) + 1, devices)
    for first in range(devices - spare + 1 if spare else 1):
        stage = [own for own in problem.devices for _ in range(each + (first <= own < first + spare))]
        chosen = [
            min(allowed, key=lambda own: abs(own - stage[layer[ops[0]]]))
            for ops, allowed in zip(problem.units, problem.allowed, strict=True)
        ]
        if problem.fits(device := [chosen[unit] for unit in problem.unit_of]):
            return MappingProposal(Mapping(range(problem.size), device))
    return MappingProposal()


def _layers(problem: MappingProblem) -> list[int]:
    """For each op, the number of the layer that it goes with."""
    ops = problem.ops
    keys: Sequence[Hashable] = [op.group for op in ops]
    scopes = layer_names([op.name for op in ops])
    if len(set(keys) - {None}) < 2:
        keys = scopes
    elif len({key for key, scope in zip(keys, scopes, strict=True) if scope} - {None}) >= 2:
        # Groups outside the numbered scopes are the embedding and the head.
        keys = [scope and key for key, scope in zip(keys, scopes, strict=True)]
    if len(set(keys) - {None}) < 2:
        forward = not all(op.backward for op in ops)
        keys = [None if op.backward and forward else unit for op, unit in zip(ops, problem.unit_of, strict=True)]
    number = {key: at for at, key in enumerate(dict.fromkeys(key for key in keys if key is not None))}
    layer = [number.get(key, -1) for key in keys]
    # An op outside the layers follows its inputs: a backward op, the last forward op that it reads.
    for op, earlier in enumerate(problem.before):
        if layer[op] < 0:
            read = [layer[at] for at in earlier if not ops[at].backward and layer[at] >= 0]
            layer[op] = max(read) if read else min((layer[at] for at in earlier if layer[at] >= 0), default=-1)
    # One that no layer feeds, such as the embedding or a constant, goes with its first reader.
    for op in reversed(range(problem.size)):
        if layer[op] < 0:
            layer[op] = min((layer[at] for at in problem.after[op]), default=0)
    return layer
