#!/usr/bin/env python3
"""Compare streamplan's checker with an independent judge on seeded random plans, valid and broken.

The judge is a Python file with `Invalid`, `judge(graph, hardware, plan, strict, fixed)` and
`judge_throughput(graph, hardware, plan)`. Exits 1 on any disagreement, down to a nanosecond.
"""

import argparse
import json
import runpy
import sys
from collections import Counter
from pathlib import Path

from streamplan.formats.graph_json import graph_from_json
from streamplan.formats.hardware_json import hardware_from_json
from streamplan.formats.json_text import dump_json, parse_json
from streamplan.formats.plan_json import plan_from_json
from streamplan.formats.result_json import verdict_to_json
from streamplan.models import checker

RANDOM_PLANS = Path(__file__).resolve().parents[1] / "tests/support/random_plans.py"
MODES = {
    "plain": {},
    "windows": {"capacity": "windows"},
    "strict": {"capacity": "strict"},
    "fixed": {"order": "fixed"},
    "throughput": {"objective": "throughput"},
}


def ask_judge(judge, mode, documents):
    """The fields on which to agree, or None where the judge has no opinion."""
    try:
        if mode == "throughput":
            return {"valid": True, **judge["judge_throughput"](*documents)}
        verdict = judge["judge"](*documents, strict=mode == "strict", fixed=mode == "fixed")
    except judge["Invalid"]:
        return {"valid": False}
    except NotImplementedError:
        return None
    verdict.pop("worst_case_demand", None)
    return {"valid": False} if mode == "windows" and verdict["queued_us"] else {"valid": True, **verdict}


def print_counts(title, counts):
    print(f"\n{title:<20}{'valid':>9}{'invalid':>9}")
    for kind in sorted({kind for kind, _ in counts}):
        print(f"{kind:<20}{counts[kind, True]:>9}{counts[kind, False]:>9}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("judge", type=Path, metavar="JUDGE_PATH")
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0, help="the first case's seed")
    parser.add_argument("--compiled", action="store_true", help="check as a large plan is checked")
    args = parser.parse_args()
    if args.compiled:
        checker.COMPILED_OPS = 0
    if not args.judge.is_file():
        parser.error(f"{args.judge} is not a file")
    judge, random_case = runpy.run_path(str(args.judge)), runpy.run_path(str(RANDOM_PLANS))["random_case"]

    by_mode, by_fault, disagreements = Counter(), Counter(), 0
    for seed in range(args.seed, args.seed + args.cases):
        *documents, fault = random_case(seed, most_ops=30 if seed % 20 == 0 else 10)
        readers = graph_from_json, hardware_from_json, plan_from_json
        models = [
            read(parse_json(dump_json(doc), "case"), "case") for read, doc in zip(readers, documents, strict=True)
        ]
        for mode, promises in MODES.items():
            if (theirs := ask_judge(judge, mode, documents)) is None:
                continue
            ours = verdict_to_json(checker.check_plan(*models, **promises))
            by_mode[mode, theirs["valid"]] += 1
            if mode == "plain":
                by_fault[fault or "none", theirs["valid"]] += 1
            if any(ours.get(field) != value for field, value in theirs.items()):
                disagreements += 1
                if disagreements <= 5:
                    print(f"seed {seed}, {mode}: we say {ours}, the judge {theirs}\n{json.dumps(documents)}")
    print_counts("mode", by_mode)
    print_counts("change to the plan", by_fault)
    print(f"\n{args.cases} cases, {by_mode.total()} verdicts, {disagreements} disagreements")
    return 1 if disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
