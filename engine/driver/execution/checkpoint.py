"""Saves and restores a scoreboard, so that another process can take over when this one dies."""

import pickle
from collections.abc import Callable, Sequence

from streamplan.driver.scoreboard import Entry, Scoreboard


class Checkpoints:
    def __init__(self, board: Scoreboard, send: Callable[[bytes], None]) -> None:
        self._board, self._send = board, send
        self._packed: dict[int, tuple[Entry, bytes]] = {}
        self._last: object = None

    @property
    def has_begun(self) -> bool:
        return self._last is not None

    def withdraw(self) -> None:
        """Take the checkpoint back once the solve is over, so that a later crash cannot bring back an older plan."""
        if self.has_begun:
            self._send(b"")

    def save(self, suspects: Sequence[str]) -> None:
        """Send each row's plan and bound, if anything has changed. A plan is packed only once."""
        board, cells = self._board, self._board.cells
        entries = {id(entry): entry for entry in map(board.best, cells) if entry}
        self._packed = {key: self._packed.get(key) or (entry, self._pack(entry)) for key, entry in entries.items()}
        state = suspects, [data for _, data in self._packed.values()], {cell: board.bound_ns(cell) for cell in cells}
        if state != self._last:
            self._last = state
            self._send(pickle.dumps(state))

    def _pack(self, entry: Entry) -> bytes:
        derived = None if entry.graph is self._board.graph else entry.graph
        return pickle.dumps((entry.plan, entry.method, derived, entry.merges))


def restore(board: Scoreboard, checkpoint: bytes) -> list[str]:
    """Check the saved plans again, and claim the saved bounds. Returns the methods that may have crashed."""
    suspects, packed, bounds_ns = pickle.loads(checkpoint)
    board.end_sweep_at(max(bounds_ns).devices)
    for plan, method, derived, merges in map(pickle.loads, packed):
        own = board.child(derived, merges=merges)
        own.offer(plan, method, board.next_turn())
    for cell, bound_ns in bounds_ns.items():
        board.claim_bound(cell, bound_ns)
    return list(suspects)
