"""Which planner gets how much of the budget, at which cap on streams."""

from collections.abc import Sequence
from itertools import cycle, islice

from streamplan.driver.baselines import QUICK, SLOW, run_baselines
from streamplan.driver.large import is_big, is_large, narrowed, plan_in_turn, plan_large
from streamplan.driver.methods import AUTO, METHODS
from streamplan.driver.rounds import Job, Rounds
from streamplan.driver.scoreboard import Cell
from streamplan.heuristics.budget import Budget
from streamplan.solvers.shared.faults import contained

EXACT_FIRST_OPS = 64
"""Up to this size CP-SAT on the whole graph often closes the gap, and keeps a worker to the end."""

EXACT_OPS = 150
"""Beyond this size it adds nothing in seconds."""

WIDENINGS = 4


def sweep(rounds: Rounds, method: str, caps: Sequence[int]) -> None:
    """Fill the rows for these caps, all of which some plan may meet."""
    kind = "search" if method == AUTO else METHODS[method].kind
    caps = narrowed(rounds, method, caps)
    large = is_large(rounds, method)
    if method == AUTO:
        _run_direct_methods(rounds, caps, large)
    if kind == "exact":
        _bound(rounds, caps)
        _prove(rounds, method, caps)
    elif large:
        plan_large(rounds, method, _candidates(rounds, caps))
    elif kind == "direct":
        tried = caps[::-1] if METHODS[method].picks_streams else _candidates(rounds, caps)
        if is_big(rounds) and method != "greedy":
            plan_in_turn(rounds, method, tried)
        else:
            rounds.run([Job(method, cap) for cap in tried], 1)
    else:
        _Race(rounds, method, caps).run()
    if method in (AUTO, "greedy", "dp") or kind != "direct":
        with contained("merge-back"):
            _merge_back(rounds, caps[-1])


def _run_direct_methods(rounds: Rounds, caps: Sequence[int], large: bool) -> None:
    """Begin `auto` with the very sweeps of `greedy` and `dp`, and with the baselines, so that it loses to none."""
    budget, work = rounds.budget, rounds.budget.left
    _include(rounds, "greedy", caps, budget.lend(1, work, 0.08))
    if not rounds.timed or rounds.affords(8):
        _include(rounds, "dp", caps, budget.lend(0.25 if large else 0.5, work, 0.08))
    run_baselines(rounds, QUICK, _candidates(rounds, caps), budget.lend(0.1 if large else 0.5, work, 0))
    if not (is_big(rounds) or rounds.is_settled(caps[-1])):
        run_baselines(rounds, SLOW, _candidates(rounds, caps), budget.lend(0.04, work, 0))


def _include(rounds: Rounds, method: str, caps: Sequence[int], budget: Budget) -> None:
    """Sweep with a method that sees no other's plans, as when it is asked for by name, and keep what it finds."""
    alone = Rounds(rounds.problem, rounds.board, budget, rounds.device)
    alone.check_ms = rounds.check_ms
    sweep(alone, method, caps)
    rounds.check_ms = alone.check_ms
    for cap, found in alone.found.items():
        rounds.keep(found, cap)


def _candidates(rounds: Rounds, caps: Sequence[int]) -> list[int]:
    """The caps to plan for, the most telling first. Where streams cost something, fewer than asked for may be best."""
    problem = rounds.problem
    fewest, most = max(1, problem.label_count), min(caps[-1], max(1, problem.size))
    wanted = {min(cap, most) for cap in (caps if len(caps) <= 16 else [*caps[:8], *caps[8 :: len(caps) // 8], most])}
    if problem.hand_over_ns or problem.hardware.stream_overhead_ns or problem.hardware.max_events is not None:
        wanted.update((fewest, *range(2, 9), 12, 16, 24, 32))
    if min(problem.labels, default=-1) >= 0:
        wanted = {fewest}
    open_caps = [cap for cap in wanted if fewest <= cap <= most and not rounds.is_settled(cap)]
    return sorted(open_caps, key=lambda cap: (cap != most, -(cap & -cap), -cap))


class _Race:
    """Successive halving: every cap gets a short search, and the most promising go on for longer."""

    def __init__(self, rounds: Rounds, method: str, caps: Sequence[int]) -> None:
        self.rounds, self.caps, self.top, self.auto = rounds, caps, caps[-1], method == AUTO
        self.search = "search" if self.auto else method
        self.candidates = _candidates(rounds, caps)

    def run(self) -> None:
        rounds, size = self.rounds, self.rounds.problem.size
        small = self.auto and size <= EXACT_FIRST_OPS
        if not self.auto:
            self._seed()
        if rounds.affords(20):
            _bound(rounds, self.caps)
        self._round(len(self.candidates), 0.06 if small or len(self.candidates) == 1 else 0.25)
        by_pieces = self.auto and self._solve_pieces()
        if self.auto and size <= EXACT_OPS and (small or not by_pieces):
            self._round(1, 0.3 if small else 0.15, proofs=["cpsat"])
        elif len(self.candidates) > 2:
            self._round(4, 0.35)
        if rounds.problem.capacity == "strict":
            self._widen(0.15 if small else 0.7)
        if small:
            self._round(max(1, rounds.lanes // 2), 0.97, proofs=["cpsat"], fill=True)
        else:
            self._round(max(1, rounds.lanes // 2), 0.9 if self.auto else 0.97, fill=True)
            self._polish()
        if small and rounds.is_settled(self.top):
            rounds.run(
                [self._from_best("cpsat", cap) for cap in reversed(self.caps) if not rounds.is_settled(cap)], 0.3
            )

    def _seed(self) -> None:
        """Give the search `greedy`'s plans to start from."""
        rounds = self.rounds
        big = is_big(rounds)  # All recipes on a few caps beat one on each.
        count, share = (rounds.lanes, 0.25) if big else (max(1, rounds.affordable(0.15)), 0.08)
        rounds.run([Job("greedy", cap) for cap in self.candidates[:count]], share)

    def _ranked(self) -> list[int]:
        """The open caps by their own best plans."""
        found = self.rounds.found
        open_caps = [cap for cap in self.candidates if not self.rounds.is_settled(cap)]
        return sorted(open_caps, key=lambda cap: (0, found[cap].entry.value_ns, cap) if cap in found else (1, 0, -cap))

    def _round(self, count: int, share: float, proofs: Sequence[str] = (), fill: bool = False) -> None:
        """Search the best caps: fewer, if checking their plans would eat much of the round. `fill` uses every lane."""
        rounds, found = self.rounds, self.rounds.found
        is_first = count >= len(self.candidates) and not (proofs or fill)
        if rounds.is_settled(self.top) and not is_first:
            return
        affordable = rounds.affordable(share / 4) or (fill and rounds.affords(2))
        jobs = [Job(self.search, cap, found[cap].schedule if cap in found else None) for cap in self._ranked()[:count]]
        if fill:
            jobs = list(islice(cycle(jobs), max(0, rounds.lanes - len(proofs))))
        rounds.run([*(self._from_best(name, self.top) for name in proofs), *jobs[:affordable]], share)

    def _widen(self, share: float) -> None:
        """Search on from the best plan, with as many streams as it has and with one more, a few times over.

        Under strict capacity each open stream holds back ops on all others. A search that begins with many streams
        stays trapped there, so the first round underrates the wide caps, and they are best reached from below.
        """
        rounds = self.rounds
        budget = rounds.budget.portion(rounds.budget.left * share)
        for left in range(WIDENINGS, 0, -1):
            best = rounds.best_within(self.top)
            if best is None or rounds.is_settled(self.top) or not rounds.affords(8 * rounds.lanes):
                return
            caps = [min(self.top, best.schedule.stream_count + more) for more in (1, 0)]
            jobs = [Job(self.search, cap, best.schedule) for cap in islice(cycle(caps), rounds.lanes)]
            rounds.run(jobs, 1 / left, budget)

    def _solve_pieces(self) -> bool:
        """Give CP-SAT the small pieces, for a share of the budget that goes by their gap. Say if it got any."""
        rounds, best = self.rounds, self.rounds.best_within(self.top)
        if best is None or rounds.is_settled(self.top) or rounds.budget.left < 1000 or not rounds.affords(30):
            return False
        with rounds.budget.paused():
            from streamplan.solvers.cpsat.streams.pieces import small_share

        if (share := 0.4 * small_share(rounds.problem, self.top, best.schedule)) < 0.02:
            return False
        rounds.run([Job("cpsat-pieces", self.top, best.schedule)], share)
        _claim_ledger(rounds, self.caps)
        return True

    def _polish(self) -> None:
        rounds, best = self.rounds, self.rounds.best_within(self.top)
        if self.auto and best and not rounds.is_settled(self.top) and rounds.affords(4):
            cap = max(best.schedule.stream_count, self._ranked()[0] if self._ranked() else 1)
            second = (
                "lns"
                if rounds.problem.order == "free" and rounds.budget.left > 500 and rounds.affords(20)
                else "search"
            )
            rounds.run([Job(name, cap, best.schedule) for name in ("search", second)[: rounds.lanes]], 0.85)

    def _from_best(self, method: str, cap: int) -> Job:
        found = self.rounds.best_within(cap)
        return Job(method, cap, found.schedule if found else None)


def _bound(rounds: Rounds, caps: Sequence[int]) -> None:
    """Alone in its round, because the searches read what it proves."""
    rounds.run([Job("energetic", caps[-1])], 0.12)
    _claim_ledger(rounds, caps)


def _claim_ledger(rounds: Rounds, caps: Sequence[int]) -> None:
    from streamplan.heuristics.bounds.energetic import ledger_of

    with contained("the bounds"):
        for cap in caps[:15]:
            rounds.board.claim_bound(Cell(1, cap), ledger_of(rounds.problem).weakest(cap)[0])


def _prove(rounds: Rounds, method: str, caps: Sequence[int]) -> None:
    """The largest cap first: its model covers all plans, and its bound holds for every row."""
    for at, cap in enumerate(reversed(caps)):
        if not rounds.is_settled(cap):
            lower = sum(not rounds.is_settled(other) for other in caps if other < cap)
            found = rounds.best_within(cap)
            start = found.schedule if found and found.schedule.stream_count > 1 else None
            rounds.run([Job(method, cap, start)], 0.97 * (0.75 if lower and not at else 1 / (lower + 1)))


def _merge_back(rounds: Rounds, cap: int) -> None:
    found = rounds.best_within(cap)
    if rounds.problem.order == "fixed" or found is None or found.schedule.stream_count == 1 or not rounds.affords(3):
        return
    from streamplan.heuristics.streams.merge_back import merge_back

    budget = rounds.budget.portion(rounds.budget.left - 2 * rounds.check_ms)
    merged = merge_back(rounds.problem, found.schedule, found.entry.value_ns, budget)
    if merged is not found.schedule:
        rounds.offer(merged, found.entry.method, merged.stream_count)
