"""Builds seeded random graphs with exactly as many ops as are asked for, in linear time."""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random

from streamplan.catalog.zoo.builder import Activation, Builder, half
from streamplan.catalog.zoo.model import ZooModel
from streamplan.costs.ops.collectives import collective
from streamplan.costs.ops.products import matmul
from streamplan.costs.ops.vectors import named

_Node = tuple[str, list[int]]
"""An op's scope, and the earlier ops that feed it."""
_Family = Callable[[Random, int, int], Iterator[_Node]]
_VECTOR_TYPES = ("Add", "Mul", "Gelu", "Softmax", "LayerNormalization")


def _layered(random: Random, ops: int, width: int) -> Iterator[_Node]:
    """Yield layers in which each op reads one to three of the layer before, and sometimes one from further back."""
    before, layer = range(0), 0
    while before.stop < ops:
        current = range(before.stop, min(ops, before.stop + random.randint(1, width)))
        for _ in current:
            inputs = random.sample(before, min(len(before), random.randint(1, 3)))
            if before.start and random.random() < 0.1:
                inputs.append(random.randrange(max(0, before.start - 4 * width), before.start))
            yield f"layers.{layer}/", inputs
        before, layer = current, layer + 1


def _series_parallel(random: Random, ops: int, width: int) -> Iterator[_Node]:
    """Yield nested parts. A part is one op, two parts in series, or a fork, parallel parts and a join."""
    made = 0
    ends: list[int] = []
    # Each step builds a part of a size, after the given op or else after the last end, or joins that many ends.
    steps: list[tuple[str, int, int | None]] = [("part", ops, None)]
    while steps:
        step, size, fork = steps.pop()
        if step == "part" and size > 1 and (size < 4 or width < 2 or random.random() < 0.5):
            first = random.randint(1, size - 1)
            steps += [("part", size - first, None), ("part", first, fork)]
            continue
        if step == "join":
            yield "", [ends.pop() for _ in range(size)]
        else:
            yield "", [fork] if fork is not None else [ends.pop()] if made else []
        if step == "part" and size > 1:
            arms = _shares(random, size - 2, random.randint(2, min(width, size - 2)))
            steps += [("join", len(arms), None), *(("part", arm, made) for arm in arms)]
        else:
            ends.append(made)
        made += 1


def _blocks(random: Random, ops: int, width: int) -> Iterator[_Node]:
    """Yield a chain of blocks, each a few short branches that meet again."""
    yield "", []
    made, block = 1, 0
    while made < ops:
        arms = random.randint(1, width)
        size = min(ops - made, random.randint(arms, 4 * arms) + 1)
        yield from _fan(random, f"blocks.{block}/", made - 1, size, arms)
        made, block = made + size, block + 1


def _wide(random: Random, ops: int, width: int) -> Iterator[_Node]:
    """Yield one fork into long branches, and one join."""
    yield "", []
    if ops > 1:
        yield from _fan(random, "", 0, ops - 1, width)


def _fan(random: Random, scope: str, fork: int, size: int, arms: int) -> Iterator[_Node]:
    """Yield the `size` ops that follow `fork`: chains, and last their join."""
    last, ends = fork, []
    for arm, length in enumerate(_shares(random, size - 1, min(arms, size - 1)) if size > 1 else ()):
        for at in range(length):
            yield f"{scope}branches.{arm}/", [last if at else fork]
            last += 1
        ends.append(last)
    yield scope, ends or [fork]


def _shares(random: Random, total: int, parts: int) -> list[int]:
    cuts = sorted(random.sample(range(1, total), parts - 1))
    return [end - start for start, end in zip([0, *cuts], [*cuts, total], strict=True)]


def _build(family: _Family, net: Builder, ops: int, width: int, seed: int) -> None:
    """Add a family's ops. Sizes span three orders of magnitude, so that some take one core and some a whole pool."""
    random = Random(seed)
    made: list[Activation] = []
    for at, (scope, feeds) in enumerate(family(random, ops, width)):
        name, inputs = f"{scope}op{at}", [made[feed] for feed in feeds]
        rows, columns, draw = random.randint(2, 4) << random.randint(1, 8), 64 << random.randint(0, 4), random.random()
        shape, own = (rows, columns), half(rows, columns)
        if draw < 0.4:
            tensor = net.add(name, "MatMul", inputs, shape, matmul(own, half(columns, columns)), parameters=columns**2)
        elif draw < 0.97:
            op_type = random.choice(_VECTOR_TYPES)
            tensor = net.add(name, op_type, inputs, shape, named(op_type, [own], [own]))
        else:
            tensor = net.add(name, "Memcpy", inputs, shape, collective("send", [own]))
        made.append(tensor)


MODELS = tuple(
    ZooModel(f"random-{name}", description, partial(_build, family), {"ops": 200, "width": width, "seed": 0}, aliases)
    for name, description, family, width, aliases in (
        ("layered", "Random layers", _layered, 8, ("random",)),
        ("series-parallel", "Random nested forks and joins", _series_parallel, 4, ("random-sp",)),
        ("deep", "A random chain of branching blocks", _blocks, 4, ("random-blocks",)),
        ("wide", "Random branches side by side", _wide, 32, ()),
    )
)
