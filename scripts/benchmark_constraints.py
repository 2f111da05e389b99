"""Plans the zoo's graphs under random constraints that a known plan keeps, and compares with that plan."""

import argparse
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

from constrained_cases import with_constraints_met_by

import streamplan as sp
from streamplan.models.constraints import KINDS

METHODS = ("greedy", "search", "auto")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["zoo:inception", "zoo:nasnet", "zoo:layered"])
    parser.add_argument("--constraints", type=int, default=20)
    parser.add_argument("--work-limit", type=int, default=1500)
    parser.add_argument("--hardware")
    options = parser.parse_args()
    warnings.simplefilter("ignore", sp.StreamplanWarning)
    kinds, missing = [kind for kind in KINDS if "device" not in kind], 0
    print("graph, order, ops, then for each method its simulated makespan over that of the plan with no constraints")
    for name in options.graphs:
        graph = sp.load_graph(name, hardware=options.hardware)
        for order in ("free", "fixed"):
            asked = {"streams": 4, "order": order, "work_limit": options.work_limit, "workers": 1, "noise": 0}
            free = sp.solve(graph, **asked)
            tied = with_constraints_met_by(graph, free, sp.check(graph, free).timeline, options.constraints, 0, kinds)
            cells = []
            for method in METHODS:
                try:
                    ratio = f"{sp.solve(tied, method=method, **asked).result.makespan_ns / free.result.makespan_ns:.3f}"
                except sp.NoPlanError as error:
                    ratio, missing = error.result.status, missing + 1
                cells.append(f"{method} {ratio}")
            print(name, order, len(graph.ops), *cells, sep="  ", flush=True)
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
