"""`opara`: an op takes the stream of its first input that has not passed it on yet, or else opens one.

Source: icloud-ecnu/Opara, Opara/StreamAllocator.py. Its launcher orders ops by their use of a GPU's shared memory,
which a graph does not record, so ops are taken in the graph order.
"""

from streamplan.heuristics.baselines.folding import on_streams
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    return Proposal(on_streams(problem, _chains(problem), cap))


@per_problem
def _chains(problem: Problem) -> list[list[int]]:
    chains: list[list[int]] = []
    ending_at: dict[int, list[int]] = {}
    for op, earlier in enumerate(problem.before):
        chain = next((ending_at.pop(other) for other in earlier if other in ending_at), [])
        if not chain:
            chains.append(chain)
        chain.append(op)
        ending_at[op] = chain
    return chains
