"""Plans several devices: maps the graph for each count, improves the mappings, and then gives them streams."""

from collections.abc import Generator, Sequence

from streamplan.driver.execution.runner import Job, Round, Search, Strategy, slots_of
from streamplan.driver.execution.start_up import load_mappers, load_planners
from streamplan.driver.methods import AUTO, MAPPERS, TENSOR_PARALLEL, is_anytime
from streamplan.driver.scoreboard import Cell
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.devices import moves
from streamplan.driver.strategy.devices.pieces import piece_jobs
from streamplan.driver.strategy.devices.search import MappingSearch
from streamplan.driver.strategy.devices.sites import Site, Sites
from streamplan.driver.strategy.devices.streams import DeviceStreamSearch, add_streams
from streamplan.driver.strategy.streams.large_graphs import FEW_CHECKS
from streamplan.heuristics.budget import LARGE_OPS, Budget

SMALL_OPS = 60
"""Up to this size CP-SAT often closes the gap, and gets most of the budget."""
CHECK_PER_SET_UP = 2.0
"""How much longer it takes to check a mapping than to set the problem up, which was timed."""


def plan_several_devices(sites: Sites, counts: Sequence[int], budget: Budget, set_up_ms: float) -> Strategy:
    request, with_streams = sites.board.request, sites.board.usable_streams() > 1
    if with_streams:
        load_planners(AUTO)
    load_mappers(request)
    step_ms = set_up_ms * CHECK_PER_SET_UP
    is_large = budget.is_timed and sites.whole.size > LARGE_OPS and budget.left < FEW_CHECKS * step_ms
    if is_large:  # At this size jobs mostly hold the GIL, and one at a time they can be counted out.
        budget = budget.portion(budget.left, workers=1)
    search = MappingSearch(sites, budget, step_ms if is_large else 0)
    for_mapping = budget.part(shares.MAPPING if with_streams else 1)
    mapped = yield from (_seed_fewest if request.min_devices else _seed_all)(search, for_mapping, counts)
    if is_anytime(request.method):
        yield from _improve(search, for_mapping, [site for site in mapped if site.devices in counts])
    if request.compression:
        _compress(search)
    if with_streams:
        yield from _plan_streams(DeviceStreamSearch(search), budget, mapped)


def _plan_streams(streams: DeviceStreamSearch, budget: Budget, sites: Sequence[Site]) -> Strategy:
    method = streams.board.request.method
    yield from add_streams(streams, budget)
    if method in (AUTO, "search"):
        yield from moves.improve_small(streams, budget, sites)
    if is_anytime(method):
        jobs = [streams.job("search", mapped, cap) for mapped, cap in streams.ranked()[:1]]
        yield Round(streams, jobs, budget, shares.DEVICE_STREAMS_LAST)


def _seed_all(search: MappingSearch, budget: Budget, counts: Sequence[int]) -> Generator[Round, None, list[Site]]:
    """Map every count. With streams, a mapping for fewer devices than were asked for is often the better start."""
    method, is_small = search.board.request.method, search.sites.whole.size <= moves.MAX_OPS
    with_moves = method == AUTO and is_small and search.board.usable_streams() > 1
    unasked = [count for count in range(2, min(counts[-1], 5)) if with_moves and count not in counts]
    sites = search.open(sorted([*counts, *unasked]))
    share = shares.MAPPING_SEEDS if is_anytime(method) else 1
    yield from _seed(search, budget, [site for site in sites if site.devices in counts], share)
    if unasked:
        yield from _seed(
            search, budget, [site for site in sites if site.devices in unasked], shares.MAPPING_SEEDS_UNASKED
        )
    return sites


def _seed_fewest(search: MappingSearch, budget: Budget, counts: Sequence[int]) -> Generator[Round, None, list[Site]]:
    """Map one count after another, and end the sweep at the first that has a plan."""
    board = search.board
    for count in counts:
        sites = search.open([count])
        yield from _seed(search, budget, sites, shares.EACH_MINIMUM)
        if not search.best_for(count) and board.request.method == AUTO:
            yield Round(search, [search.job("cpsat", site) for site in sites], budget, shares.EACH_MINIMUM)
        if search.best_for(count) or board.best(Cell(count, board.request.streams[-1])):
            board.end_sweep_at(count)
            return sites
        if count >= len(search.sites.whole.device_ids) or (sites and budget.exhausted):
            board.end_sweep_at(count)
            break
    return []


def _seed(search: MappingSearch, budget: Budget, sites: Sequence[Site], share: float) -> Strategy:
    """Run the direct mappers: the largest count first, then from the fewest devices up, in case time runs out.

    The anytime methods start from `greedy` and `dp`. `auto` also runs the baselines, each as it would run alone.
    """
    request, most = search.board.request, max((site.devices for site in sites), default=0)
    method, sites = request.method, sorted(sites, key=lambda site: site.devices < most)
    if not is_anytime(method):
        yield Round(search, [search.job(method, site) for site in sites if method != TENSOR_PARALLEL], budget, share)
        return
    baselines = [name for name, mapper in MAPPERS.items() if mapper.baseline and method == AUTO]
    work = budget.left * (share if request.min_devices else 1)
    pieces = piece_jobs(search, sites) if method in (AUTO, "cpsat") and search.sites.whole.size > SMALL_OPS else []
    if pieces and not search.step_ms:  # As a search of their own, they leave `greedy` its right to run in any case.
        yield Round(Search(search.board, search.checks), pieces, budget, shares.SEED_PIECES)
    # A baseline takes little more than its check, and `greedy` may take all the time. A large graph needs it first.
    first = [*baselines, "greedy"] if budget.is_timed and not search.step_ms else ["greedy", *baselines]
    for name in (*first, "dp"):
        part = share * (shares.SEED_DP if name == "dp" else shares.SEED_OTHER)
        of_time = {"dp": part, "greedy": shares.SEED_GREEDY_TIME}.get(name, shares.SEED_BASELINE_TIME)
        jobs = [search.job(name, site) for site in sites]
        yield Round(search, jobs, budget.lend(of_time, work, part), 1, deadline=budget)
    if pieces and search.step_ms:
        yield Round(search, pieces, budget, shares.SEED_PIECES)


def _improve(search: MappingSearch, budget: Budget, sites: Sequence[Site]) -> Strategy:
    """Run the anytime mappers, each from the best mapping so far."""
    method = search.board.request.method

    def jobs(name: str, among: Sequence[Site]) -> list[Job]:
        unsettled = (site for site in reversed(among) if not search.board.is_settled(Cell(site.devices, 1)))
        return [search.job(name, site, search.start_on(site)) for site in unsettled]

    if method not in (AUTO, "search"):
        yield Round(search, jobs(method, sites), budget, shares.LAST)
    elif method == AUTO and all(site.problem.size <= SMALL_OPS for site in sites):
        for name, share in shares.SMALL_MAPPING_ROUNDS:
            yield Round(search, jobs(name, sites), budget, share)
    else:
        for at, share in enumerate((shares.MAPPING_SEARCH, shares.MAPPING_PROOF, shares.MAPPING_LAST)):
            with_proof = at == 1 and method == AUTO and not search.step_ms
            best = min(search.found.values(), key=lambda found: found.rank, default=None)
            leading = [best.site] if best else sites[-1:]
            searches = jobs("search", leading if with_proof else sites)
            if with_proof or len(searches) < slots_of(budget):
                searches = jobs("cpsat" if with_proof else "search", leading) + searches
            yield Round(search, searches, budget, share)


def _compress(search: MappingSearch) -> None:
    """Offer each mapping with its transfers compressed where that may pay."""
    from streamplan.transforms.compression.variants import compressed_variants

    budget, leaders = search.budget, {count: search.best_for(count) for count, _ in search.found}
    for found in sorted(search.found.values(), key=lambda found: found.rank):
        count, problem, mapping = found.site.devices, found.site.problem, found.mapping
        is_late = budget.is_timed and budget.exhausted and found is not leaders[count]
        if not (is_late or budget.cancelled):
            device_of = {problem.ops[op].name: problem.device_ids[mapping.device[op]] for op in mapping.order}
            for derived in compressed_variants(found.site.graph, problem.hardware, problem.request, device_of):
                search.offer_layout(search.sites.derive(derived, count, tuple(problem.device_ids)), found.method)
