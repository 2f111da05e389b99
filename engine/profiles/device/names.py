"""Finds the ops of a graph that a kernel's name stands for."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

MIN_NAME_CHARS = 3
"""A shorter name could be found inside any other by chance."""
CONVERSION = re.compile(r"trans_([A-Za-z0-9]+)_[0-9]+")
WRAPPER = "PartitionedCall_"
"""GE's parser expands a node into `PartitionedCall_NODE_PART_N`, counting N through the whole compilation."""


def unnumbered(name: str) -> str:
    """Take out the numbers that GE gives anew in each compilation."""
    first, *wrapped = CONVERSION.sub(r"trans_\1_", name).split(WRAPPER)
    return WRAPPER.join([first, *(re.sub(r"_[0-9]+(?=$|trans_|/)", "_", part) for part in wrapped)])


class NameIndex:
    def __init__(self, names: Collection[str]) -> None:
        self.names = set(names)
        ends = Counter(name.rpartition("/")[2] for name in names)
        self.by_end = {name.rpartition("/")[2]: name for name in names if ends[name.rpartition("/")[2]] == 1}
        lengths = defaultdict(set)
        for name in names:
            lengths[name[:MIN_NAME_CHARS]].add(len(name))
        self.lengths = {
            start: sorted(own, reverse=True) for start, own in lengths.items() if len(start) == MIN_NAME_CHARS
        }

    def ops_of(self, kernel: str) -> list[str]:
        """Find a kernel's ops.

        They are the op of that name; else those whose names it joins or wraps; else, as GE does, the one with its last
        part.
        """
        if kernel in self.names:
            return [kernel]
        if inside := self._inside(kernel):
            return inside
        end = kernel.rpartition("/")[2]
        only_scope_differs = end in self.by_end and (self.by_end[end].endswith(f"/{kernel}") or self.by_end[end] == end)
        return [self.by_end[end]] if only_scope_differs else []

    def unwrapped(self, kernel: str) -> str:
        """Take out what GE added to the nodes' names. Its `trans_Cast_7` is not the model's node `Cast_7`."""
        first, *wrapped = CONVERSION.sub(lambda found: found[0] * (found[0] in self.names), kernel).split(WRAPPER)
        for part in wrapped:
            lengths = self.lengths.get(part[:MIN_NAME_CHARS], ())
            suffixes = ((n, re.match(r"(_[A-Za-z]\w*?)?_[0-9]+", part[n:])) for n in lengths if part[:n] in self.names)
            first += next((part[:n] + part[n + suffix.end() :] for n, suffix in suffixes if suffix), WRAPPER + part)
        return first

    def parts_of(self, kernel: str) -> list[str]:
        """Find names anywhere in a kernel's, as `Div_1` in `Add_2Div_1/MulsSub_1`. Some may be there by chance."""
        found, at = [], 0
        while at < len(kernel):
            ends = (at + length for length in self.lengths.get(kernel[at : at + MIN_NAME_CHARS], ()))
            whole = (kernel[at:end] for end in ends if kernel[end : end + 1] == "/" or self._may_end(kernel, end))
            name = next((name for name in whole if name in self.names), "")
            found += [name] if name else []
            at += len(name) or 1
        return found

    def _inside(self, kernel: str) -> list[str]:
        """Find the names that a fused kernel's name runs together. A compiler adds a prefix or a suffix with `_`."""
        found, at, joined = [], 0, True
        while at < len(kernel):
            name = self._name_at(kernel, at) if joined or kernel[at - 1] == "_" else None
            at, joined = at + (len(name) if name else 1), bool(name)
            found += [name] if name else []
        return list(dict.fromkeys(found))

    def _name_at(self, kernel: str, at: int) -> str | None:
        for length in self.lengths.get(kernel[at : at + MIN_NAME_CHARS], ()):
            end = at + length
            if end <= len(kernel) and kernel[at:end] in self.names and self._may_end(kernel, end):
                return kernel[at:end]
        return None

    def _may_end(self, kernel: str, at: int) -> bool:
        """Whether a name may end here, and is not part of a longer one as `Conv_1` is of `Conv_12` or `Conv_1_2`."""
        if at >= len(kernel) or (kernel[at] == "_" and not kernel[at + 1 :].isdigit()):
            return True
        return any(
            kernel[at : at + length] in self.names for length in self.lengths.get(kernel[at : at + MIN_NAME_CHARS], ())
        )
