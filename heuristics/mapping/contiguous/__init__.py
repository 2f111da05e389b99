"""The best split of a graph into contiguous stages, one a device.

The DP over downward-closed sets is that of Tarnawski et al., "Efficient Algorithms for Device Placement of DNN Graph
Operators" (NeurIPS 2020).
"""

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.contiguous.contraction import contractions, folded
from streamplan.heuristics.mapping.contiguous.costs import SplitCosts
from streamplan.heuristics.mapping.contiguous.splitter import ContiguousSplitter
from streamplan.heuristics.mapping.mapping import Mapping, MappingProposal
from streamplan.heuristics.mapping.problem import MappingProblem


def map_devices(problem: MappingProblem, start: Mapping | None, budget: Budget) -> MappingProposal:
    """Find the best contiguous split. It claims no bound, since a split that is not contiguous may be better."""
    if not problem.size:
        return MappingProposal(Mapping([], []))
    if not all(problem.allowed):
        return MappingProposal()
    prices = SplitCosts(problem)
    splitter = ContiguousSplitter(prices, budget)
    # Under latency the cheapest cuts suit a chain, and a balanced split may suit parallel branches.
    aims = (True, False) if problem.request.objective == "latency" else (False,)
    variants = []
    for blocks in contractions(problem):
        variants.append(folded(blocks, prices.room_bytes))
        budget.spend(problem.size / 200)
        for serial in aims:
            if splitter.device is None or not splitter.done:
                splitter.split_in_order(variants[-1], serial)
        if splitter.device is not None and splitter.done:
            break
    for blocks in variants:
        if not splitter.done:
            splitter.split_anywhere(blocks, aims[0])
    if splitter.device is None or not problem.fits(splitter.device):
        return MappingProposal()
    return MappingProposal(Mapping(range(problem.size), splitter.device))
