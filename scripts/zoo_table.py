#!/usr/bin/env python3
"""Solves the whole zoo into FOLDER under a work limit, checks each plan, and prints its table for the benchmarks."""

import sys
from pathlib import Path

import streamplan

if len(sys.argv) != 2:
    sys.exit(f"usage: {sys.argv[0]} FOLDER")
folder = Path(sys.argv[1])
batch = streamplan.batch("zoo:all", folder, hardware="ascend-910b", work_limit=5000)
print("| model | ops | one stream, us | best plan, us | K | events | speed-up | proven gap |")
print("| --- |" + " ---: |" * 7)
for row in batch.rows:
    if row.plan is None or not streamplan.check(row.source, folder / row.plan):
        sys.exit(f"{row.name} has no valid plan: {row.reason}")
    times = f"{row.single_stream_ns / 1000:,.0f} | {row.makespan_ns / 1000:,.0f}"
    print(
        f"| `{row.name}` | {row.ops:,} | {times} | {row.streams} | {row.events} | {row.speedup:.2f}x | {row.gap:.1%} |"
    )
