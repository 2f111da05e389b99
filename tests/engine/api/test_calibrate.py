"""`calibrate` on profiles that a known chip would have written."""

import json
import random
from dataclasses import replace

import pytest
from ascend_files import table
from click.testing import CliRunner
from kineto_files import kernel, write_trace

import streamplan
from streamplan import InputError, StreamplanWarning
from streamplan.cli.group import main

pytestmark = pytest.mark.filterwarnings("ignore:the run is host-bound")
START = streamplan.load_hardware("ascend-910b3")
HEADER = [
    *("Name", "Type", "Accelerator Core", "Start Time(us)", "Duration(us)", "Block Dim"),
    *(f"{side} {title}" for side in ("Input", "Output") for title in ("Shapes", "Data Types")),
]


def slower(hardware):
    rates = hardware.roofline
    changed = {name: getattr(rates, name) / 2 for name in ("matrix_tflops", "memory_gb_s", "cache_gb_s")}
    return replace(hardware, roofline=replace(rates, matrix_fixed_ns=12_000, vector_fixed_ns=5000, **changed))


def profile(path, hardware, seed=0, size=45, types=("MatMulV2", "Gelu", "RmsNorm"), noise=0.0):
    """Write kernels of random shapes, which take what `hardware` estimates, times a random factor."""
    rng, rows = random.Random(seed), []
    for at in range(size):
        m, n, k = (64 * int(2 ** rng.uniform(0, 7)) for _ in range(3))
        if (op_type := types[at % len(types)]) == "MatMulV2":
            rows.append([op_type, "AI_CORE", 20, f'"{m},{k};{k},{n}"', "FLOAT16;FLOAT16", f'"{m},{n}"', "FLOAT16"])
        else:
            rows.append([op_type, "AI_VECTOR_CORE", min(40, m * n // 1024), *[f'"{m},{n}"', "FLOAT16"] * 2])

    def write(times):
        lines = [[f"k{at}", *row[:2], 10**6 * at, times[at], *row[2:]] for at, row in enumerate(rows)]
        path.write_text(table([HEADER, *lines]))

    write([1] * size)
    write([round(one.estimated_ns / 1000 * rng.lognormvariate(0, noise), 3) for one in estimates(path, hardware)])
    return path


def estimates(path, hardware):
    return streamplan.inspect(path, hardware, estimates=True).estimates


def error(path, hardware):
    return streamplan.inspect(path, hardware, estimates=True).estimate_summary.overall.median_error


def test_the_file_predicts_other_shapes_and_families_of_a_slower_chip(tmp_path):
    seen, output = profile(tmp_path / "p.csv", slower(START), noise=0.03), tmp_path / "mine.json"
    result = CliRunner().invoke(main, ["calibrate", str(seen), "--hardware", "910b3", "-o", str(output), "--json"])
    answer = json.loads(result.stdout)
    assert answer["improved"] and answer["error_before"] > 0.4 and answer["error_after"] < 0.1
    assert {row["family"] for row in answer["by_family"]} == {"matmul", "activation", "norm"}
    assert error(profile(tmp_path / "shapes.csv", slower(START), seed=1), output) < 0.1
    other = profile(tmp_path / "families.csv", slower(START), seed=2, types=("Add", "Cast"))
    assert error(other, output) < 0.6 * error(other, START)
    mine = streamplan.load_hardware(output)
    assert (mine.name, mine.sources["roofline.families"].kind) == ("ascend-910b3-custom", "measured")
    assert mine.roofline.error.model >= START.roofline.error.model


def test_the_error_after_is_on_kernels_that_the_fit_did_not_see(tmp_path):
    """Each family has one shape, off by its own factor, which only a fit that saw it could learn."""
    types = "Gelu", "RmsNorm", "Add", "Cast", "SoftmaxV2", "Transpose", "ReduceSum", "Cumsum", "MatMulV2", "Tile"
    path = profile(tmp_path / "p.csv", slower(slower(START)), size=10, types=types, noise=0.4)
    calibration = streamplan.calibrate(path, START)
    assert calibration.improved
    assert calibration.overall.error_after > 1.5 * error(path, calibration.hardware)


def test_a_fit_that_is_no_better_keeps_the_start(tmp_path):
    calibration = streamplan.calibrate(profile(tmp_path / "p.csv", START, size=15), START)
    assert (calibration.improved, calibration.hardware) == (False, START)
    assert calibration.overall.error_after == calibration.overall.error_before < 0.001


def test_hardware_with_a_plain_roofline_or_none_gains_constants(tmp_path):
    path = profile(tmp_path / "p.csv", slower(START), size=24)
    for roofline in (streamplan.Roofline(100, 10, 1000), None):
        calibration = streamplan.calibrate([path], streamplan.Hardware("mine", START.resources, roofline=roofline))
        assert calibration.hardware.roofline.families
        assert calibration.overall.error_after < calibration.overall.error_before / 2


def test_an_unnamed_ascend_chip_is_guessed_with_a_warning(tmp_path):
    path = profile(tmp_path / "p.csv", streamplan.load_hardware("ascend-910b4"), size=15)
    with pytest.warns(StreamplanWarning, match="20 cube cores it is taken for ascend-910b4"):
        assert streamplan.calibrate(path).started_from == "ascend-910b4"


@pytest.mark.filterwarnings("ignore:.*no shapes")
def test_profiles_that_cannot_be_fitted_are_refused(tmp_path):
    h100, a100, other = (
        write_trace(tmp_path / f"{at}.json", [kernel("k", 0, 5)], chip)
        for at, chip in enumerate(("NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-80GB", "NVIDIA L4"))
    )
    for profiles, advice in ((h100, "record_shapes"), ([h100, a100], "different chips"), (other, "--hardware")):
        with pytest.raises(InputError, match=advice):
            streamplan.calibrate(profiles)


def test_the_output_may_not_replace_a_profile(tmp_path):
    path = profile(tmp_path / "p.csv", START, size=6)
    before = path.read_bytes()
    assert CliRunner().invoke(main, ["calibrate", str(path), "--hardware", "910b3", "-o", str(path)]).exit_code == 2
    assert path.read_bytes() == before
