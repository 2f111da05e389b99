"""Which mapper gets how much of the budget, at which number of devices."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from streamplan.driver.devices import moves, stream_rounds
from streamplan.driver.devices.rounds import STREAM_STEPS, Job, Mapped, MappingRounds, Site
from streamplan.driver.devices.sites import Sites
from streamplan.driver.large import MAX_CHECKS
from streamplan.driver.methods import AUTO, MAPPERS, TENSOR_PARALLEL, is_anytime, is_baseline
from streamplan.driver.one_device import load_planners, plan_one_device, plan_streams
from streamplan.driver.scoreboard import Cell, Scoreboard
from streamplan.heuristics.budget import LARGE_OPS, Budget
from streamplan.models.op import resident_bytes
from streamplan.models.request import Request

EXACT_FIRST_OPS = 60
"""Up to this size CP-SAT often closes the gap, and gets most of the budget."""

CHECK_PER_LAYOUT = 2.0
"""How much longer it takes to check a mapping than to lay the problem out, which was timed."""


def plan_devices(board: Scoreboard, budget: Budget) -> None:
    request, rounds = board.request, MappingRounds(board, budget)
    if (request.devices == (1,) or not board.graph.ops) and _any_device_will_do(board):
        plan_streams(board, budget, 0)
        return
    began = time.thread_time()
    sites, several = Sites(rounds), [count for count in request.devices if count > 1]
    step_ms = (time.thread_time() - began) * 1000 * CHECK_PER_LAYOUT
    with_streams = min(request.streams[-1], board.hardware.max_streams or 2) > 1
    # A baseline that is asked for several devices answers for those, not with a one-device plan of ours.
    if not (is_baseline(request.method) and request.devices[0] > 1) and sites.open(1):
        share = max(0.15, 1 / (2 + len(several))) if several and not request.min_devices else 1
        plan_one_device(board, budget.portion(budget.left * share), sites.whole)
    if not several or (request.min_devices and _ends_sweep(rounds, 1)):
        if request.devices[0] > 1:
            sites.open(request.devices[0])  # for the first row's bound
        return

    if with_streams:
        load_planners(AUTO, request.order, budget)
    load_mappers(request, budget)
    if rounds.timed and sites.whole.size > LARGE_OPS and budget.left < MAX_CHECKS * step_ms:
        budget.workers = 1  # At this size jobs mostly hold the GIL, and one at a time they can be counted out.
        rounds.lanes, rounds.step_ms, rounds.kept_steps = 1, step_ms, STREAM_STEPS * with_streams
    rounds.budget = budget.portion(budget.left * (0.7 if with_streams else 1))
    if request.min_devices:
        open_sites = _fewest_that_fit(sites, several)
    else:
        is_moved = with_streams and request.method == AUTO and sites.whole.size <= moves.MAX_OPS
        unasked = [count for count in range(2, min(several[-1], 5)) if is_moved and count not in several]
        open_sites = [site for count in sorted(several + unasked) for site in sites.open(count)]
        _seed(
            rounds, [site for site in open_sites if site.devices in several], 0.45 if is_anytime(request.method) else 1
        )
        if unasked:  # With streams, a mapping for fewer devices is often the better start.
            _seed(rounds, [site for site in open_sites if site.devices in unasked], 0.1)
    if is_anytime(request.method):
        _improve(rounds, [site for site in open_sites if site.devices in several])
    if request.compression:
        _compress(sites)
    if with_streams:
        rounds.kept_steps = 0
        _add_streams(rounds, open_sites, budget)


def load_mappers(request: Request, budget: Budget) -> None:
    """Importing and compiling is start-up, so the clock stands still for it."""
    with budget.paused():
        from streamplan.heuristics.mapping.warm_up import warm_up

        warm_up(request.objective)
        if request.method in MAPPERS:
            MAPPERS[request.method].load()


def _any_device_will_do(board: Scoreboard) -> bool:
    ops, hardware = board.graph.ops, board.hardware
    fits = hardware.memory_bytes is None or resident_bytes(ops) <= hardware.memory_bytes
    return fits and not hardware.devices and not any(op.device for op in ops)


def _fewest_that_fit(sites: Sites, counts: Sequence[int]) -> list[Site]:
    rounds = sites.rounds
    for count in counts:
        here = sites.open(count)
        _seed(rounds, here, 0.3)
        if not rounds.best_for(count) and rounds.board.request.method == AUTO:
            rounds.run([Job("cpsat", site) for site in here], 0.3)
        if _ends_sweep(rounds, count):
            return here
        if count >= len(sites.whole.device_ids) or (here and rounds.budget.exhausted):
            rounds.board.end_sweep_at(count)
            break
    return []


def _ends_sweep(rounds: MappingRounds, count: int) -> bool:
    """If there is a plan on that many devices, drop the rows beyond."""
    board = rounds.board
    found = bool(rounds.best_for(count) or board.best(Cell(count, board.request.streams[-1])))
    if found:
        board.end_sweep_at(count)
    return found


def _seed(rounds: MappingRounds, sites: Sequence[Site], share: float) -> None:
    """Run the direct mappers: the largest count first, then from the fewest devices up, in case time runs out.

    The anytime methods start from `greedy` and `dp`. `auto` also runs the baselines, each as it would run alone.
    """
    method, most = rounds.board.request.method, max((site.devices for site in sites), default=0)
    sites = sorted(sites, key=lambda site: site.devices < most)
    if not is_anytime(method):
        rounds.run([Job(method, site) for site in sites if method != TENSOR_PARALLEL], share)
        return
    baselines = [name for name, mapper in MAPPERS.items() if mapper.baseline and method == AUTO]
    budget, work = rounds.budget, rounds.budget.left * (share if rounds.board.request.min_devices else 1)
    # A baseline takes little more than its check, and `greedy` may take all the time. A large graph needs it first.
    first = [*baselines, "greedy"] if rounds.timed and not rounds.step_ms else ["greedy", *baselines]
    for name in first:
        lent = budget.lend(1 if name == "greedy" else 0.5, work, share / 9)
        rounds.run([Job(name, site) for site in sites], 1, lent)
    rounds.run([Job("dp", site) for site in sites], 1, budget.lend(share * 2 / 3, work, share * 2 / 3))


def _improve(rounds: MappingRounds, sites: Sequence[Site]) -> None:
    method = rounds.board.request.method

    def jobs(name: str, among: Sequence[Site]) -> list[Job]:
        unsettled = (site for site in reversed(among) if not rounds.board.is_settled(Cell(site.devices, 1)))
        return [Job(name, site, rounds.start_on(site)) for site in unsettled]

    if method not in (AUTO, "search"):
        rounds.run(jobs(method, sites), 0.97)
        return
    if method == AUTO and all(site.problem.size <= EXACT_FIRST_OPS for site in sites):
        rounds.run(jobs("search", sites), 0.05)
        rounds.run(jobs("cpsat", sites), 0.9)
        rounds.run(jobs("search", sites), 0.9)
        return
    for share, with_proof in ((0.3, False), (0.6, method == AUTO and not rounds.step_ms), (0.95, False)):
        best = min(rounds.found.values(), key=lambda found: found.rank, default=None)
        leading = [best.site] if best else sites[-1:]
        extra = jobs("cpsat" if with_proof else "search", leading)
        searches = jobs("search", leading if with_proof else sites)
        rounds.run(extra + searches if with_proof or len(searches) < rounds.lanes else searches, share)


def _compress(sites: Sites) -> None:
    from streamplan.transforms.compression import compressed_variants

    rounds = sites.rounds
    leaders = {count: rounds.best_for(count) for count, _ in rounds.found}
    for found in sorted(rounds.found.values(), key=lambda found: found.rank):
        count, problem, mapping = found.site.devices, found.site.problem, found.mapping
        is_late = rounds.timed and rounds.whole_budget.exhausted and found is not leaders[count]
        if not (is_late or rounds.budget.cancelled):
            device_of = {problem.ops[op].name: problem.device_ids[mapping.device[op]] for op in mapping.order}
            for derived in compressed_variants(found.site.graph, problem.hardware, problem.request, device_of):
                sites.derive(derived, found.method, count, tuple(problem.device_ids))


def _add_streams(rounds: MappingRounds, sites: Sequence[Site], budget: Budget) -> None:
    """Plan the streams of every mapping at the largest cap and at a few smaller ones, then improve the best.

    A time limit may cut a round short, so each round has its most promising jobs first.
    """
    board, request = rounds.board, rounds.board.request
    top = min(request.streams[-1], board.hardware.max_streams or request.streams[-1])
    streams, Job = stream_rounds.StreamRounds(rounds, budget), stream_rounds.Job

    def jobs(mappings: Iterable[Mapped], cap: int) -> list[stream_rounds.Job]:
        """Each with the planner that it gets when its mapper is asked for by name."""
        return [Job("dp" if one.method == "dp" else "greedy", one, cap) for one in mappings]

    mappings = _most_promising_first(rounds)
    share = 0.6 if streams.timed else 0.05  # Under a work limit these jobs have a budget of their own.
    streams.run(jobs(mappings, top), share)
    leaders = {job.mapped.site.devices: job.mapped for job in reversed(streams.ranked())}
    others = [one for one in mappings if not is_anytime(one.method) and one is not leaders.get(one.site.devices)]
    smaller = [cap for cap in sorted({2, 3, 4, *request.streams}) if 1 < cap < top][:7]
    streams.run([job for some in (leaders.values(), others) for cap in smaller for job in jobs(some, cap)], share)
    if request.method in (AUTO, "search"):
        moves.improve_small(streams, sites, top)
    if is_anytime(request.method):
        streams.run([job._replace(method="search") for job in streams.ranked()[:1]], 0.95)


def _most_promising_first(rounds: MappingRounds) -> list[Mapped]:
    """The best mapping, then each count's best from the fewest devices up, then each one's second best, and so on.

    Those of the given graph go first. They are cheap, and no baseline is to lose its streams to the clock.
    """
    places: Counter[tuple[bool, int]] = Counter()
    keyed = []
    for at, mapped in enumerate(sorted(rounds.met.values(), key=lambda one: one.rank)):
        is_derived, count = mapped.site.graph is not rounds.board.graph, mapped.site.devices
        keyed.append(((is_derived, at > 0, places[is_derived, count], count), mapped))
        places[is_derived, count] += 1
    return [mapped for _, mapped in sorted(keyed, key=lambda entry: entry[0])]
