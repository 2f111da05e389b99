"""Makes names for new ops that clash with none of the user's."""

from collections.abc import Iterable


class UniqueNames:
    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._clashes: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        """Return `wanted` if it is free, else `wanted~2`, `wanted~3` and so on."""
        name = wanted
        while name in self._taken:
            self._clashes[wanted] = self._clashes.get(wanted, 1) + 1
            name = f"{wanted}~{self._clashes[wanted]}"
        self._taken.add(name)
        return name
