"""Writes the parts of a model in words. Users' names are always inside code spans or comments, on one line."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count, groupby

from streamplan.exporters.recipe.outline import Part

_INDICES = "ijklm"


def span(name: str) -> str:
    """A code span. What could end it, end a table's cell or pass for an index is written as Python escapes it."""
    return f"`{_edges_kept(_escaped(name))}`"


def describe(part: Part, home: Part | None = None) -> str:
    """Such as "module `layers.{i}.mlp`". The numbers of `home`, and of the blocks around it, become indices."""
    last = part.path[-1]
    if last.kind != "call":
        return f"{last.kind} `{_edges_kept(_path(part, home))}`"
    assert part.parent is not None
    rank = f" {last.rank} of {last.of}" if last.of > 1 else ""
    return f"{span(last.text)} call{rank} in {describe(part.parent, home) if part.parent.path else 'the top `forward`'}"


def describe_all(parts: Sequence[Part], home: Part | None = None) -> str:
    return in_words([describe(part, home) for part in parts])


def describe_family(parts: Sequence[Part], home: Part) -> str:
    """Numbered siblings, such as "module `experts.{n}` for n = 0-63"."""
    numbers = ranges(part.numbered[1] for part in parts if part.numbered)
    return f"{parts[0].path[-1].kind} `{_edges_kept(_path(parts[0], home, last='n'))}` for n = {numbers}"


def describe_blocks(blocks: Sequence[Part]) -> str:
    """Such as "i = 0-31", or for blocks inside blocks "i = 0-1 with j = 0-2; i = 2 with j = 0-5"."""
    return "; ".join(_products([block.numbers for block in blocks], 0))


def _products(rows: Sequence[tuple[int, ...]], depth: int) -> list[str]:
    if len(rows[0]) == 1:
        return [f"{_index(depth)} = {ranges(row[0] for row in rows)}"]
    heads: dict[str, list[int]] = defaultdict(list)
    for head, group in groupby(sorted(rows), lambda row: row[0]):
        for tail in _products([row[1:] for row in group], depth + 1):
            heads[tail].append(head)
    return [f"{_index(depth)} = {ranges(numbers)} with {tail}" for tail, numbers in heads.items()]


def ranges(numbers: Iterable[int]) -> str:
    steps = count()
    runs = [list(run) for _, run in groupby(sorted(numbers), lambda number: number - next(steps))]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def in_words(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def _index(depth: int) -> str:
    return _INDICES[depth] if depth < len(_INDICES) else f"i{depth}"


def _path(part: Part, home: Part | None, last: str | None = None) -> str:
    indexed = {block: _index(depth) for depth, block in enumerate(home.blocks if home else ())}
    if last:
        indexed[part] = last
    texts = [_escaped(piece.text) for piece in part.path]
    for block, index in indexed.items():
        if block.numbered:
            texts[len(block.path) - 1] = f"{_escaped(block.numbered[0])}{{{index}}}{block.numbered[2]}"
    return "".join(texts).removesuffix("." if part.path[-1].kind == "module" else "")


def _escaped(text: str) -> str:
    def escape(character: str) -> str:
        if character in "`|{":
            return f"\\x{ord(character):02x}"
        return character if character.isprintable() and character != "\\" else ascii(character)[1:-1]

    return "".join(map(escape, text))


def _edges_kept(text: str) -> str:
    """Markdown drops a space at each end of a code span, and has no empty one."""
    return f"\\x20{text[1:]}" if text.startswith(" ") else text or " "
