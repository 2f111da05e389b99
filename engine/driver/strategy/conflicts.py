"""Narrows constraints that no plan meets down to a minimal set that conflicts, by dropping them and solving again."""

from collections.abc import Generator, Sequence
from dataclasses import replace

from streamplan.driver.execution.runner import Round, Strategy
from streamplan.driver.methods import AUTO
from streamplan.driver.scoreboard import Scoreboard
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.sweep import sweep
from streamplan.heuristics.budget import Budget

MAX_NAMED = 8


class ConflictSearch:
    """A deletion filter. The constraints that it keeps are at all times proved to leave no plan."""

    def __init__(self, board: Scoreboard) -> None:
        self._board = board
        self.kept: Sequence[int] = range(len(board.graph.constraints))
        """Positions in the graph's constraints."""
        self._proof: str | None = None
        self._needed: set[int] = set()
        """Those without which a plan was found."""

    def narrow(self, budget: Budget) -> Strategy:
        """If no plan exists, drop ever shorter runs of constraints, for as long as there is still none."""
        self._proof = self._board.obstacle(self._board.cells[-1])
        length = len(self.kept) if self._proof else 0
        while length:
            for run in [set(self.kept[at : at + length]) for at in range(0, len(self.kept), length)]:
                if budget.cancelled or (budget.is_timed and budget.exhausted):
                    return
                rest = [at for at in self.kept if at not in run]
                trial = yield from self._solve(rest, budget)
                if proof := trial.obstacle(trial.cells[-1]):
                    self.kept, self._proof = rest, proof
                elif trial.best() and len(run) == 1:
                    self._needed |= run
            length = 0 if length == 1 or self._needed.issuperset(self.kept) else -(-min(length, len(self.kept)) // 2)

    def _solve(self, kept: Sequence[int], budget: Budget) -> Generator[Round, None, Scoreboard]:
        """Solve the widest row with only these constraints, until it has a plan or a proof that there is none."""
        board, (devices, streams) = self._board, self._board.cells[-1]
        graph = replace(board.graph, constraints=tuple(board.graph.constraints[at] for at in kept))
        request = replace(board.request, devices=(devices,), streams=(streams,), method=AUTO, solver=None)
        trial = Scoreboard(graph, board.given_hardware, replace(request, robust=False, min_devices=False))
        for current in sweep(trial, budget.lend(shares.CONFLICT_TRIAL, budget.work or 0, 0)):
            if trial.best() or trial.obstacle(trial.cells[-1]):
                break
            yield current
        return trial

    @property
    def conflict(self) -> tuple[int, ...]:
        return tuple(self.kept) if self._proof else ()

    @property
    def reason(self) -> str | None:
        """Why no plan exists, if that is proved."""
        if not self.conflict:
            return self._proof
        named = [f"constraints[{at}] ({self._board.graph.constraints[at]})" for at in self.kept[:MAX_NAMED]]
        named += [f"{len(self.kept) - MAX_NAMED} more"] * (len(self.kept) > MAX_NAMED)
        clash = f"{', '.join(named[:-1])} and {named[-1]} conflict" if len(named) > 1 else f"{named[0]} cannot be met"
        doubt = (
            "" if self._needed.issuperset(self.kept) else ", though a higher limit may show that not all are at fault"
        )
        return f"{clash}{doubt}: {self._proof}"
