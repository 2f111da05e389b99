"""Shares a search's budget between the caps on streams by successive halving, with CP-SAT beside it under `auto`."""

from collections.abc import Sequence
from itertools import cycle, islice

from streamplan.driver.execution.runner import Job, Round, Strategy, slots_of
from streamplan.driver.methods import AUTO
from streamplan.driver.scoreboard import Cell
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.streams.large_graphs import has_slow_passes
from streamplan.driver.strategy.streams.search import StreamSearch
from streamplan.heuristics.budget import LARGE_OPS, Budget
from streamplan.solvers.shared.faults import contained

SMALL_OPS = 64
"""Up to this size CP-SAT on the whole graph often closes the gap, and keeps a worker to the end."""
MAX_EXACT_OPS = 150
"""Beyond this size it adds nothing in seconds."""
WIDENINGS = 4


class Race:
    """Gives every cap a short search, and the most promising caps longer ones."""

    def __init__(self, search: StreamSearch, budget: Budget, method: str, caps: Sequence[int]) -> None:
        self.search, self.budget, self.caps, self.top = search, budget, caps, caps[-1]
        self.is_auto, self.method = method == AUTO, "search" if method == AUTO else method
        self.is_small = self.is_auto and search.problem.size <= SMALL_OPS
        self.candidates, self.slots = search.open_caps(caps), slots_of(budget)

    def rounds(self) -> Strategy:
        search, count, is_small = self.search, len(self.candidates), self.is_small
        if not self.is_auto:
            yield self._seeds()
        if self._affords(20):
            yield from prove_bounds(search, self.budget, self.caps)
        yield self._search_best(count, shares.ALL_CAPS_SMALL if is_small or count == 1 else shares.ALL_CAPS)
        if pieces := self._pieces():
            yield pieces
            _claim_piece_bounds(search, self.budget, self.caps)
        if self.is_auto and search.problem.size <= MAX_EXACT_OPS and (is_small or not pieces):
            yield self._search_best(1, shares.FIRST_PROOF_SMALL if is_small else shares.FIRST_PROOF, with_proof=True)
        elif count > 2:
            yield self._search_best(4, shares.BEST_CAPS)
        if search.problem.capacity == "strict":
            yield from self._widen(self.budget.part(shares.WIDENING_SMALL if is_small else shares.WIDENING))
        share = shares.BEST_CAP if self.is_auto and not is_small else shares.LAST
        yield self._with_fitted_bound(self._search_best(max(1, self.slots // 2), share, is_small, fill=True))
        yield self._prove_lower_caps() if is_small else self._polish()

    def _round(self, jobs: Sequence[Job], share: float) -> Round:
        return Round(self.search, jobs, self.budget, share)

    def _affords(self, checks: int) -> bool:
        return self.search.checks.affords(self.budget, checks)

    def _seeds(self) -> Round:
        """Give the search `greedy`'s plans to start from. On a large graph, all its rules at a few caps do best."""
        count, share = max(1, self.search.checks.affordable(self.budget, shares.SEED_CHECKS)), shares.SEEDS
        if has_slow_passes(self.search, self.budget):
            count, share = self.slots, shares.SEEDS_LARGE
        return self._round([self.search.job("greedy", cap) for cap in self.candidates[:count]], share)

    def _ranked(self) -> list[int]:
        """The open caps by their own best plans."""
        found = self.search.found
        open_caps = [cap for cap in self.candidates if not self.search.is_settled(cap)]
        return sorted(open_caps, key=lambda cap: (0, found[cap].entry.value_ns, cap) if cap in found else (1, 0, -cap))

    def _search_best(self, count: int, share: float, with_proof: bool = False, fill: bool = False) -> Round:
        """Search the best caps: fewer, if checking their plans would take too long. `fill` uses every worker."""
        search, found = self.search, self.search.found
        if search.is_settled(self.top) and (count < len(self.candidates) or with_proof or fill):
            return self._round([], share)
        affordable = search.checks.affordable(self.budget, share * shares.ROUND_CHECKS) or (fill and self._affords(2))
        caps = self._ranked()[:count]
        jobs = [search.job(self.method, cap, found[cap].schedule if cap in found else None) for cap in caps]
        proofs = [search.job_from_best("cpsat", self.top)] if with_proof else []
        if fill:
            jobs = list(islice(cycle(jobs), max(0, self.slots - len(proofs))))
        return self._round([*proofs, *jobs[:affordable]], share)

    def _widen(self, budget: Budget) -> Strategy:
        """Search on from the best plan, with as many streams as it has and with one more, a few times over.

        Under strict capacity each open stream holds back ops on all others. A search that begins with many streams
        stays trapped there, so the first round underrates the wide caps, and they are best reached from below.
        """
        search = self.search
        for left in range(WIDENINGS, 0, -1):
            best = search.best_within(self.top)
            if best is None or search.is_settled(self.top) or not self._affords(8 * self.slots):
                return
            caps = [min(self.top, best.schedule.stream_count + more) for more in (1, 0)]
            jobs = [search.job(self.method, cap, best.schedule) for cap in islice(cycle(caps), self.slots)]
            yield Round(search, jobs, budget, 1 / left, deadline=self.budget)

    def _pieces(self) -> Round | None:
        """Give CP-SAT the small pieces, for a share of the budget that goes by their gap."""
        search, best = self.search, self.search.best_within(self.top)
        is_open = self.is_auto and not search.is_settled(self.top)
        if best is None or not is_open or self.budget.left < 1000 or not self._affords(30):
            return None
        with Budget.paused():
            from streamplan.solvers.cpsat.streams.pieces import small_share

        share = shares.PIECES * small_share(search.problem, self.top, best.schedule)
        job = search.job("cpsat-pieces", self.top, best.schedule)
        return self._round([job], share) if share >= shares.PIECES_AT_LEAST else None

    def _with_fitted_bound(self, searches: Round) -> Round:
        """Have the round's last job begin by fitting the bound's weights to the graph, which mostly ends early."""
        is_worth_it = self.is_auto and SMALL_OPS < self.search.problem.size <= LARGE_OPS and self.budget.left >= 1000
        if not (is_worth_it and searches.jobs and self._affords(30)):
            return searches
        *others, last = searches.jobs
        bound = self.search.job("antichains", self.top)

        def work(budget: Budget, turn: int | None) -> None:
            with contained("the bounds", budget):
                bound.work(part := budget.part(shares.FITTED_BOUND), turn)
                budget.refund(part)
            last.work(budget.part(1), turn)

        return searches._replace(jobs=[*others, Job(last.method, last.cell, work)])

    def _polish(self) -> Round:
        """Run the search and large-neighbourhood search from the best plan."""
        search, best = self.search, self.search.best_within(self.top)
        if not (self.is_auto and best and not search.is_settled(self.top) and self._affords(4)):
            return self._round([], shares.POLISH)
        cap = max(best.schedule.stream_count, next(iter(self._ranked()), 1))
        with_lns = search.problem.order == "free" and self.budget.left > 500 and self._affords(20)
        methods = ("search", "lns" if with_lns else "search")[: self.slots]
        return self._round([search.job(name, cap, best.schedule) for name in methods], shares.POLISH)

    def _prove_lower_caps(self) -> Round:
        search = self.search
        caps = [cap for cap in reversed(self.caps) if search.is_settled(self.top) and not search.is_settled(cap)]
        return self._round([search.job_from_best("cpsat", cap) for cap in caps], shares.LOWER_CAP_PROOFS)


def prove_bounds(search: StreamSearch, budget: Budget, caps: Sequence[int]) -> Strategy:
    """Compute the energetic bounds in a round of their own, because the searches read what they prove."""
    yield Round(search, [search.job("energetic", caps[-1])], budget, shares.BOUNDS)
    _claim_piece_bounds(search, budget, caps)


def _claim_piece_bounds(search: StreamSearch, budget: Budget, caps: Sequence[int]) -> None:
    from streamplan.heuristics.bounds.energetic.piece_bounds import piece_bounds_of

    with contained("the bounds", budget):
        for cap in caps[:15]:
            search.board.claim_bound(Cell(1, cap), piece_bounds_of(search.problem).weakest(cap)[0])
