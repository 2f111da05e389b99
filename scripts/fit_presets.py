"""Fits the presets' constants to public measurements, and writes them to engine/catalog/fitted.json.

Usage: fit_presets.py FOLDER...
"""

import math
import statistics
import sys
from collections import Counter
from dataclasses import replace

from recordings import read_folders

import streamplan
from streamplan.catalog.fitted import CONSTANTS
from streamplan.costs.calibration import error_of, estimates_ns, fit, with_constants
from streamplan.costs.roofline import estimate, pool_of
from streamplan.formats.hardware_json import roofline_to_json
from streamplan.formats.json_text import dump_json

# Each fit starts from that of a relative with more recordings, which comes before it.
STARTS_FROM = {
    "cuda-h100": None,
    "cuda-a100": "cuda-h100",
    "cuda-v100": "cuda-a100",
    "cuda-b200": "cuda-h100",
    "ascend-910-9362": None,
    "ascend-910b2": None,
    "ascend-950dt": "ascend-910-9362",
    "ascend-910b-gen1": None,
}
LEAST_MODELS = 3
"""Fewer say too little of a chip's error."""
_fits = {}


def feeds(recording, chip):
    """Whether a recording goes into a fit. A2 and A3 have the same cores, and pool theirs.

    The 910B2's GEMM table stays with that chip. Its weights are still in the cache, as a model's are not.
    """
    is_pooled = {recording.fit, chip} == {"ascend-910b2", "ascend-910-9362"} and recording.kind != "GEMM"
    return recording.fit == chip or is_pooled


def fit_chip(chip, recordings, without=lambda recording: False):
    """Fit a chip's constants. The recordings that `without` picks are left out, for its relatives too."""
    start = replace(streamplan.load_hardware(chip).roofline, families={}, collectives={}, error=None)
    if STARTS_FROM[chip]:
        relative = fit_chip(STARTS_FROM[chip], recordings, without)
        start = replace(start, families=relative.families, collectives=relative.collectives)
    samples = [one for own in recordings if feeds(own, chip) and not without(own) for one in own.samples]
    key = start, tuple((one.work, one.measured_ns) for one in samples)
    if key not in _fits:
        _fits[key] = fit(samples, start)
    return _fits[key]


def held_out(chip, recordings):
    """Estimate each of the chip's models with constants that were fitted without it."""
    models = [one for one in recordings if feeds(one, chip) and one.kind == "model"]
    fits = {
        name: fit_chip(chip, recordings, lambda one, name=name: one.name == name) for name in {m.name for m in models}
    }
    return [(model, estimates_ns(model.samples, fits[model.name])) for model in models]


def core_pairs(chip, recordings):
    """Yield each sample that has a block count, its cores when its model is left out, its real ones, and its pool's."""
    for model in (one for one in recordings if feeds(one, chip) and one.kind == "model"):
        fitted = fit_chip(chip, recordings, lambda one, model=model: one.name == model.name)
        hardware = with_constants(streamplan.load_hardware(model.chip), fitted)
        for one in (one for one in model.samples if one.blocks):
            pool = pool_of(one.work, hardware)
            size = hardware.resources[pool]
            yield one, estimate(one.work, hardware).demand[pool], min(one.blocks, size), size


def cores_error(chip, recordings):
    errors = [math.log(guess / real) for _, guess, real, size in core_pairs(chip, recordings) if guess < size]
    return round(math.sqrt(statistics.fmean(error**2 for error in errors)), 2)


def describe(recordings, sends):
    counts = Counter()
    for recording in recordings:
        counts[recording.name] += sum((one.work.kind == "communication") == sends for one in recording.samples)
    return f"{counts.total():,} shapes of {', '.join(sorted(+counts))}" if counts.total() else ""


def entry(chip, recordings, entries):
    own = [one for one in recordings if feeds(one, chip)]
    tried = held_out(chip, recordings)
    if not tried:
        sys.exit(f"the folders have no model that ran on {chip}; give all the recordings")
    error = error_of([one for model, _ in tried for one in model.samples], [ns for _, row in tried for ns in row])
    error = replace(error, cores=cores_error(chip, recordings))
    document = roofline_to_json(replace(fit_chip(chip, recordings), error=error))
    relative = f", starting from {STARTS_FROM[chip]}" if STARTS_FROM[chip] else ""
    sends, models = describe(own, sends=True), len({model.name for model, _ in tried})
    unfitted = f"taken from {STARTS_FROM[chip]}" if "collectives" in document else "a plain ring"
    notes = {
        "families": f"inferred: fitted to {describe(own, sends=False)}{relative}",
        "collectives": f"inferred: fitted to {sends}" if sends else f"no public recording; {unfitted}",
        "error": f"inferred: leaving out each of {models} models"
        if models > 1
        else "inferred: leaving out its one model",
    }
    if models < LEAST_MODELS:
        known = entries[STARTS_FROM[chip]]["error"]
        document["error"] = {level: max(spread, known[level]) for level, spread in document["error"].items()}
        notes["error"] += f", and at least that of {STARTS_FROM[chip]}"
    return {
        "families": document["families"],
        "collectives": document.get("collectives") or {"communication": {}},
        "error": document["error"],
        "sources": {field: {"fitted": note.startswith("inferred"), "note": note} for field, note in notes.items()},
    }


def main(folders):
    recordings, entries = read_folders(folders), {}
    for chip in STARTS_FROM:
        entries[chip] = entry(chip, recordings, entries)
        print(chip, entries[chip]["error"])
    parts = (f'"{chip}": {dump_json(one).decode().strip()}' for chip, one in entries.items())
    CONSTANTS.write_text("{\n" + ",\n".join(parts) + "\n}\n")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1:])
