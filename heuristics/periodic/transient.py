"""Follows a max-plus recurrence through its transient. Once it is periodic, any later round has a closed form."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Row = NDArray[np.int64]
Inputs = Sequence[tuple[int, Sequence[tuple[int, int, int, int]]]]
"""Each node with its arcs (source, target, distance, weight), in an order in which a round can be worked out."""

MAX_CYCLICITY = 256


class Transient:
    """The rounds of a recurrence up to its periodic regime.

    Round 0 is the last of `history`. It follows `rounds` more, or fewer if they become periodic or `most_arcs` are used
    up. They are periodic when, for `cyclicity` rounds and all that those look back on, each node finishes its own
    `drift` later than `cyclicity` rounds before, and no arc leads to a node with less drift. The arc that decides a
    finish then joins equal drifts, so it decides that finish in every later repeat too.
    """

    def __init__(self, inputs: Inputs, history: Sequence[Row], rounds: int, most_arcs: int) -> None:
        arcs = np.array([arc[:2] for _, own in inputs for arc in own])
        self._sources, self._targets, self._reach = arcs[:, 0], arcs[:, 1], len(history)
        self._drift = np.zeros_like(history[-1])
        self.cyclicity = self.followed = 0
        """The cyclicity is 0 until the rounds are periodic."""
        rows, most = [row.tolist() for row in history], min(rounds, most_arcs // len(arcs))
        self._rows = np.array(history)
        while self.followed < most and not self.cyclicity:
            for _ in range(more := min(most - self.followed, max(4, self.followed))):
                rows.append(row := [0] * len(inputs))
                for node, own in inputs:
                    row[node] = max([rows[-1 - distance][source] + weight for source, _, distance, weight in own])
            self.followed += more
            self._rows = np.concatenate([self._rows, np.array(rows[-more:], np.int64)])
            self._settle()
        self.known = rounds if self.cyclicity else self.followed
        """The last round that `at` can tell."""

    def at(self, rounds: Row) -> Row:
        """A row for each of those rounds."""
        cyclicity = self.cyclicity
        repeats = np.maximum(0, -((self.followed - rounds) // cyclicity)) if cyclicity else np.zeros_like(rounds)
        rows: Row = self._rows[self._reach - 1 + rounds - repeats * cyclicity] + repeats[:, None] * self._drift
        return rows

    def _settle(self) -> None:
        rows = self._rows
        for cyclicity in range(1, min(MAX_CYCLICITY, self.followed // 2) + 1):
            drift, window = rows[-1] - rows[-1 - cyclicity], cyclicity + self._reach
            is_ordered = (drift[self._sources] <= drift[self._targets]).all()
            if is_ordered and (rows[-window:] - rows[-window - cyclicity : -cyclicity] == drift).all():
                self.cyclicity, self._drift = cyclicity, drift
                return
