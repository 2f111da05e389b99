"""The `kernel` kind of pipeline: hand-worked cases, and the sweep and the flags against oracles."""

import json
import random
from collections import Counter
from itertools import product
from pathlib import Path

import pytest

from streamplan.heuristics.budget import Budget
from streamplan.models.checker import check_plan
from streamplan.models.errors import InputError
from streamplan.models.request import Request
from streamplan.pipelines.answer import Question
from streamplan.pipelines.kernel.file import kernel_from_json
from streamplan.pipelines.kernel.formula import Formula
from streamplan.pipelines.kernel.order import as_written
from streamplan.pipelines.kernel.program import program
from streamplan.pipelines.kernel.run import KernelRun
from streamplan.pipelines.kernel.search import answer
from streamplan.pipelines.kernel.sweep import best_run, tilings

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
MATMUL, ATTENTION = (json.loads((EXAMPLES / f"{name}.json").read_text()) for name in ("matmul", "attention"))


def ask(document, work=10**6, **dims):
    return answer(document, "k.json", Question(None, dims, Request(work_limit=work), lambda *_: None))


def stage(name, pipe, duration_us, when="each"):
    return {"name": name, "pipe": pipe, "duration_us": duration_us, "when": when}


def buffer(name, *stages, memory="L1", size=1):
    return {"name": name, "memory": memory, "bytes": size, "stages": list(stages)}


def kernel(stages, buffers, **core):
    return {
        "kind": "kernel",
        "sizes": {"M": 1, "K": 10},
        "tiles": {"tm": {"of": "M", "sizes": [1]}, "tk": {"of": "K", "sizes": [1]}},
        "inner": "tk",
        "stages": stages,
        "buffers": buffers,
        "core": {"cores": 1, "flag_latency_us": 0} | core,
    }


CHAIN = kernel(
    [stage("load", "MTE2", "10 * tk"), stage("move", "MTE1", 5), stage("mmad", "CUBE", 3)],
    [buffer("a", "load", "move"), buffer("b", "move", "mmad")],
)
SUMMING = kernel(
    [stage("load", "MTE2", 1), stage("mmad", "CUBE", 2), stage("store", "FIX", 5, "last")],
    [buffer("a", "load", "mmad"), buffer("c", "mmad", "store", memory="L0C")],
)


def test_one_buffer_takes_15n_plus_3_and_only_the_slot_that_gains_is_kept():
    found = ask(CHAIN).to_json()
    assert (found["makespan_us"], found["status"], found["bottleneck"]) == (10 * 10 + 8, "optimal", "MTE2")
    assert found["depths"] == {"a": 2, "b": 1}
    single = found["single_buffered"]
    assert (single["makespan_us"], single["bottleneck"]) == (15 * 10 + 3, "slots of a")


@pytest.mark.parametrize("tiles", [1, 2, 7, 10**6])
def test_the_write_back_runs_once_a_tile_and_hides_behind_a_second_accumulator(tiles):
    assert ask(SUMMING, M=tiles, c=1).best.makespan_ns == 1000 * (1 + tiles * (10 * 2 + 5))
    assert ask(SUMMING, M=tiles, c=2).best.makespan_ns == 1000 * (1 + tiles * 10 * 2 + 5)


def test_the_last_step_is_short_and_the_busiest_core_sets_the_total():
    assert ask(CHAIN, tk=4).best.makespan_ns == 1000 * (40 + 40 + 20 + 8)
    found = ask(SUMMING, M=9, tm=2, cores=2).to_json()
    assert (found["tiles_per_core"], found["makespan_us"]) == (3, 1 + 3 * 20 + 5)
    assert found["padding"] == pytest.approx(0.1)


@pytest.mark.parametrize(("cores", "step_ns"), [(1, 2 * 7 + 100), (4, 2 * 7 + 200)])
def test_an_instruction_costs_its_fixed_time_and_cores_share_the_memory(cores, step_ns):
    load = {"name": "load", "pipe": "MTE2", "work": 1000, "instructions": 2}
    rates = {"mhz": 1000, "memory_gb_s": 20, "pipes": {"MTE2": {"per_cycle": 10, "fixed_cycles": 7}}}
    assert ask(kernel([load], [], **rates), M=cores, cores=cores).best.makespan_ns == 10 * step_ns


def test_loads_and_stores_together_never_beat_the_memory():
    stages = [{"name": "in", "pipe": "MTE2", "work": 3000}, {"name": "out", "pipe": "FIX", "work": 1000}]
    found = ask(kernel(stages, [buffer("a", "in", "out")], memory_gb_s=1))
    assert found.best.makespan_ns >= 10 * 4000


def test_a_pipe_that_data_comes_back_to_is_software_pipelined():
    stages = [stage("qk", "CUBE", 2), stage("softmax", "VECTOR", 4), stage("pv", "CUBE", 2)]
    best = ask(kernel(stages, [buffer("s", "qk", "softmax"), buffer("p", "softmax", "pv")]), K=50).best
    assert best.makespan_ns == 1000 * (2 + 50 * 4 + 2)
    assert KernelRun(best.tiling, best.depths, as_written(best.tiling.kernel)).makespan_ns == 1000 * 50 * 8


def random_kernel(rng):
    pipes = ["MTE2", "MTE1", "CUBE", "VECTOR"]
    whens = ["first"] * rng.randint(0, 1) + ["each"] * rng.randint(2, 4) + ["last"] * rng.randint(0, 2)
    stages = [
        stage(f"s{at}", rng.choice(pipes), f"{rng.randint(0, 3)} + {rng.randint(1, 5)} * tk", when)
        for at, when in enumerate(whens)
    ]
    buffers = [buffer(f"b{at}", f"s{rng.randrange(at)}", f"s{at}", size="tk") for at in range(1, len(stages))]
    document = kernel(stages, buffers, flag_latency_us=rng.choice([0, 0.7]))
    return document | {"sizes": {"M": rng.randint(1, 25), "K": rng.randint(1, 7)}}


def random_run(seed):
    rng = random.Random(seed)
    read = kernel_from_json(random_kernel(rng), "k.json", None, {"tk": rng.randint(1, 2)})
    return best_run(next(tilings(read)), tuple(rng.randint(1, 3) for _ in read.rings), Budget(work=1000))


@pytest.mark.parametrize("seed", range(24))
def test_the_total_is_that_of_the_whole_unrolling_and_never_beats_the_bound(seed):
    run = random_run(seed)
    graph, plan = run.unrolled(run.tiling.tiles)
    assert check_plan(graph, graph.hardware, plan).makespan_ns == run.makespan_ns >= run.tiling.bound_ns(run.depths)


def play(run, rng):
    """Runs the printed program with pipes at random speeds, and follows what each slot holds."""
    tiling, body, rings = run.tiling, program(run), run.tiling.kernel.rings
    steps, total = tiling.steps, tiling.steps * min(tiling.tiles, 5)
    index = {task.name: at for at, task in enumerate(tiling.kernel.tasks)}

    def flag(use, turn):
        pair = "cross" if use["cross_core"] else (use["from"], use["to"])
        return pair, use["first_id"] + turn % use["ids"]

    primed = Counter(flag(use, slot) for line in body for use in line["wait"] for slot in range(use["primed"]))
    queues = {line["pipe"]: [] for line in body}
    for i, line in product(range(total + max(line["lag"] for line in body)), body):
        tile, k = divmod(s := i - line["lag"], steps)
        if not 0 <= s < total or k != {"first": 0, "each": k, "last": steps - 1}[line["when"]]:
            continue
        for verb, edge in (("wait", 0), ("run", None), ("set", steps - 1)):
            for use in line.get(verb, [None]):
                if use is None:
                    queues[line["pipe"]].append((verb, (index[line["stage"]], s)))
                elif use["per"] == "step" or line["when"] != "each" or k == edge:
                    queues[line["pipe"]].append((verb, flag(use, s if use["per"] == "step" else tile)))
    raised, history = Counter(primed), {}
    speeds = {pipe: rng.random() ** 4 + 1e-6 for pipe in queues}
    while able := [pipe for pipe, queue in queues.items() if queue and (queue[0][0] != "wait" or raised[queue[0][1]])]:
        verb, what = queues[rng.choices(able, [speeds[pipe] for pipe in able])[0]].pop(0)
        if verb != "run":
            raised[what] += 1 if verb == "set" else -1
            assert raised[what] <= (15 if what[0] == "cross" else 1)
            continue
        for ring, depth in zip(rings, run.depths, strict=True):
            if what[0] in ring.users:
                turn = what[1] // steps if ring.per_tile else what[1]
                history.setdefault((ring.name, turn % depth), []).append((turn, what[0]))
    assert not any(queues.values()) and +raised == primed
    assert history and all(uses == sorted(uses) for uses in history.values())


@pytest.mark.parametrize("seed", range(24))
def test_reused_ids_lose_no_flag_deadlock_nothing_and_guard_every_slot(seed):
    run = random_run(seed)
    for attempt in range(5):
        play(run, random.Random(attempt))


def test_the_attention_program_is_safe_and_beats_single_buffers():
    found = ask(ATTENTION, work=2500, tq=128, tkv=128)
    assert found.best.makespan_ns < found.single.makespan_ns
    assert any(line["lag"] for line in program(found.best))
    for attempt in range(5):
        play(found.best, random.Random(attempt))


@pytest.mark.parametrize("core", [{}, {"flag_ids": 3}, {"memories": {"L1": 40_000, "L0C": 70_000}}])
def test_the_sweep_finds_what_trying_everything_finds(core):
    document = MATMUL | {"depths": [1, 2], "core": core, "sizes": {"M": 250, "N": 128, "K": 200}}
    dims = {"cores": 1, "tn": 128}
    read = kernel_from_json(document, "k.json", None, dims)
    everything = {
        (str(tiling), depths): KernelRun(tiling, depths, as_written(read)).makespan_ns
        for tiling in tilings(read)
        for depths in product((1, 2), repeat=5)
        if not tiling.misfit(depths)
    }
    found = ask(document, **dims)
    assert found.is_complete and found.bound_ns <= found.best.makespan_ns == min(everything.values())
    assert found.single.makespan_ns == min(ns for (_, depths), ns in everything.items() if max(depths) == 1)
    assert all((str(run.tiling), run.depths) in everything for run in found.runs)


def test_a_sweep_that_is_cut_short_says_so_and_still_fits():
    found = ask(MATMUL, work=1)
    assert not found.to_json()["complete"] and "cut the sweep short" in str(found.sections())
    assert not found.best.tiling.misfit(found.best.depths)
    assert found.bound_ns <= ask(MATMUL, tm=128, tn=128, tk=128).best.makespan_ns


def test_the_command_writes_a_plan_that_check_passes_with_the_same_total(cli):
    asked = "--dim", "M=1000", "--dim", "K=500", "--hardware", "ascend-310p", "--work-limit", "2000"
    found = json.loads(cli("pipeline", EXAMPLES / "matmul.json", *asked, "-o", "plan.json", "--json").stdout)
    checked = json.loads(cli("check", "plan.graph.json", "plan.json", "--json").stdout)
    assert checked["valid"] and checked["makespan_us"] == found["makespan_us"]
    assert found["core"]["memories"]["L0C"] == 256 * 1024 and "MTE3" in [load["unit"] for load in found["loads"]]


@pytest.mark.parametrize(
    ("document", "dims", "message"),
    [
        (MATMUL, {"tm": 256, "tn": 256, "tk": 32}, "needs 256 KiB of L0C's 128 KiB"),
        (MATMUL, {"a1": 4, "b1": 3}, "needs 7 flag ids for MTE2->MTE1, which has 6"),
        (MATMUL | {"hardware": "ascend-910a"}, {"depth": 3}, "needs 6 flag ids for MTE2->MTE1, which has 4"),
        (MATMUL | {"hardware": "cuda"}, {}, "give an Ascend preset"),
        (MATMUL, {"tk": 0}, "--dim tk"),
        (MATMUL, {"Q": 1}, 'no dimension "Q"'),
        (MATMUL | {"inner": "k"}, {}, '"inner" names the tile "k"'),
        (CHAIN, {"K": 10**6}, "try a larger tk"),
        (CHAIN | {"buffers": [buffer("a", "move", "load")]}, {}, "does not come later"),
        (CHAIN | {"buffers": [buffer("K", "load")]}, {}, '"K" stands twice'),
        (CHAIN | {"buffers": [buffer("a", "load", memory="L3")]}, {}, 'memory "L3"'),
        (SUMMING | {"buffers": [buffer("a", "load", "mmad", "store")]}, {}, "split it in two"),
        (kernel([stage("a", "DMA", 1)], []), {}, 'pipe "DMA"'),
        (kernel([stage("a", "CUBE", True)], []), {}, "a number, or a formula"),
    ],
)
def test_bad_input_is_named(document, dims, message):
    with pytest.raises(InputError, match=message):
        ask(document, **dims)


def test_formulas_are_exact():
    assert Formula("align(n, 16) + ceil(n / 2) - max(1, n % 5) + 0.1 * 30 + -n // 4", "f", ["n"])({"n": 17}) == 37


@pytest.mark.parametrize("text", ["n.real", "len(n)", "n ** 2", "'n'", "m", "1 / (n - 1)", "-n", "2 n", "", "1e999"])
def test_a_formula_is_only_arithmetic(text):
    with pytest.raises(InputError, match="the cost"):
        Formula(text, "the cost", ["n"])({"n": 1})
