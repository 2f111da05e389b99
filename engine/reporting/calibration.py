"""Describes a calibration, for people and in JSON."""

from dataclasses import asdict
from typing import Any

from streamplan.analysis.calibration import FOLDS, Calibration, Change
from streamplan.models.values import counted, to_us
from streamplan.reporting.sections import Section, Table, untitled


def sections(calibration: Calibration) -> list[Section]:
    change, start = calibration.overall, calibration.started_from
    if calibration.improved:
        verdict = (
            f"On kernels that the fit left out, the median error falls from {change.error_before:.1%} with {start} "
            f"to {change.error_after:.1%}."
        )
    else:
        verdict = (
            f"The constants of {start} are kept: their median error is {change.error_before:.1%}, and on kernels that "
            "it left out the fit did no better."
        )
    method = (
        f"The profiles have {counted(change.shapes, 'distinct shape')} that can be priced, with "
        f"{calibration.priced_share:.0%} of the time outside collectives. Each of {FOLDS} parts was estimated by "
        "a fit to the rest. A total is estimated over measured time."
    )
    header = ["family", "shapes", "time", "error before", "error after", "total before", "total after"]
    rows = [_row(name, one, change.measured_ns) for name, one in (("all", change), *calibration.by_family.items())]
    return [untitled(verdict, method, Table([header, *rows], numeric=header[1:]))]


def _row(name: str, change: Change, whole_ns: int) -> list[str]:
    shares = change.measured_ns / whole_ns, change.error_before, change.error_after
    totals = change.total_before, change.total_after
    return [name, f"{change.shapes:,}", *(f"{share:.0%}" for share in shares), *(f"{total:.2f}" for total in totals)]


def to_json(calibration: Calibration) -> dict[str, Any]:
    return {
        "hardware": calibration.hardware.name,
        "started_from": calibration.started_from,
        "improved": calibration.improved,
        "priced_share": calibration.priced_share,
        **_change_to_json(calibration.overall),
        "by_family": [{"family": name, **_change_to_json(one)} for name, one in calibration.by_family.items()],
    }


def _change_to_json(change: Change) -> dict[str, Any]:
    fields = asdict(change)
    return {"measured_us": to_us(fields.pop("measured_ns")), **fields}
