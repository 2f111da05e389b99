"""Solves small random graphs on odd hardware with tight memory, and holds every row's claims to brute force."""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

import constrained_cases
import odd_cases
from random_graphs import some_rules


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rules", action="store_true", help="switch on some of the gap, the host and overlap in each")
    parser.add_argument("--constraints", action="store_true", help="take graphs with users' constraints of each kind")
    options = parser.parse_args()
    judged = constrained_cases.judged if options.constraints else odd_cases.judged
    rows: Counter[tuple[str, str]] = Counter()
    false_claims = 0
    for seed in range(options.first_seed, options.first_seed + options.cases):
        try:
            rows.update(judged(seed, rules=some_rules(seed) if options.rules else ()))
        except AssertionError as error:
            false_claims += 1
            print(error)
    for (status, standing), count in sorted(rows.items()):
        print(f"{count:6} rows {status}, {standing}")
    print(f"{options.cases} cases, {false_claims} with a false claim or a plan past the memory")
    return 1 if false_claims else 0


if __name__ == "__main__":
    sys.exit(main())
