"""The `recipe` export, judged by following its page to the letter."""

import ast
import json
import random
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from random_graphs import fork_join, random_case
from recipe_reader import follow

import streamplan
from streamplan.exporters.recipe.changes import Source
from streamplan.exporters.recipe.estimate import Estimator
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.core_limits import with_exact_limits
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Mode, Op
from streamplan.models.plan import Event, Plan, Stream
from streamplan.models.request import Request
from streamplan.profiles.device.generated import GENERATED

TOWERS = Path(__file__).parents[3] / "docs" / "examples" / "towers.json"
CHIP = Hardware("chip", {"aic": 24, "aiv": 48}, 150, 400, 1000)
CUBE, VECTOR = {"aic": 24}, {"aiv": 48}


def solved(graph, **options):
    return streamplan.solve(graph, **{"method": "greedy", "streams": 4, "work_limit": 50, "workers": 1} | options)


@pytest.fixture
def recipe(tmp_path):
    """Exports a page, and holds all its figures, its listed waits and the saved plan to what its words say."""

    def export(graph, plan=None, **options):
        plan, path, saved = plan or solved(graph), tmp_path / "recipe.md", tmp_path / "few.json"
        done = streamplan.export(graph, plan, "recipe", path, plan_output=saved, **options)
        page = path.read_text("utf-8")
        steps = follow(graph, page)
        for step in steps:
            verdict = streamplan.check(graph, step.plan)
            assert verdict.valid and verdict.makespan_ns == step.time_ns, verdict.reason
            assert set(step.listed_waits) <= set(step.plan.events)
        assert all(step.saves_ns > 0 for step in steps[1:])
        assert steps[0].time_ns - sum(step.saves_ns for step in steps) == steps[-1].time_ns == done.verdict.makespan_ns
        kept, last = streamplan.load_plan(saved), with_exact_limits(graph, graph.hardware, steps[-1].plan)
        assert (kept.streams, set(kept.events), kept.core_limits) == (last.streams, set(last.events), last.core_limits)
        assert streamplan.check(graph, saved).makespan_ns == steps[-1].time_ns
        assert len(kept.streams) <= len(plan.streams)
        for code in re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
            ast.parse(code)
        return page, steps

    return export


def test_a_long_branch_of_single_ops_gets_one_limit(tmp_path):
    both = CUBE | VECTOR
    branches = [[f"{side}{letter}" for letter in "abcdefgh"] for side in "xy"]
    ops = [Op(name, us * 1000, both) for names, us in zip(branches, (20, 10), strict=True) for name in names]
    edges = [Edge(*pair) for names in branches for pair in pairwise(names)]
    streamplan.save(Graph(ops, edges, hardware=CHIP), tmp_path / "g.json")
    graph = streamplan.load_graph(tmp_path / "g.json", estimate_modes=True)
    limits = {name: {"aic": n, "aiv": 2 * n} for names, n in zip(branches, (16, 8), strict=True) for name in names}
    plan = Plan([Stream(names) for names in branches], core_limits=limits)
    done = streamplan.export(graph, plan, "recipe", tmp_path / "recipe.md", max_changes=1)
    assert done.verdict.makespan_ns <= streamplan.check(graph, plan).makespan_ns < 240_000


def test_no_change_names_a_kernel_that_the_compiler_generated(tmp_path):
    ops = [
        Op("trans_Cast_0", 9000, VECTOR, origin=GENERATED),
        Op("main", 60000, CUBE),
        Op("MemSet", 1000, VECTOR, origin=GENERATED),
        Op("side", 20000, VECTOR),
        Op("trans_TransData_7", 20000, VECTOR, origin=GENERATED),
        Op("add", 1000, VECTOR),
    ]
    chains = ["trans_Cast_0", "main", "add"], ["trans_Cast_0", "side", "trans_TransData_7", "add"], ["MemSet", "side"]
    graph = Graph(ops, [Edge(*pair) for chain in chains for pair in pairwise(chain)], hardware=CHIP)
    page, saved = tmp_path / "recipe.md", tmp_path / "few.json"
    streamplan.export(graph, solved(graph), "recipe", page, plan_output=saved)
    orders = [line for line in page.read_text("utf-8").splitlines() if "waits for" not in line]
    assert not [line for line in orders if "trans_" in line or "MemSet" in line]
    stream = {name: at for at, one in enumerate(streamplan.load_plan(saved).streams) for name in one.ops}
    assert stream["MemSet"] == stream["side"] == stream["trans_TransData_7"] != stream["main"]
    assert stream["trans_Cast_0"] == 0
    assert any("ATC" in line for line in orders)


def layers(blocks, side_ns=lambda block: 8000, side="side"):
    """In each block a vector branch can run beside a cube branch."""
    ops, edges = [Op("embed", 1000)], []
    for block in blocks:
        last, (norm, main, first, second, add) = (
            ops[-1].name,
            (f"{block}/{name}" for name in ("norm", "main", f"{side}/a", f"{side}/b", "add")),
        )
        ops += [Op(norm, 1000), Op(main, 20000, CUBE)]
        ops += [Op(first, side_ns(block), VECTOR), Op(second, side_ns(block), VECTOR), Op(add, 1000)]
        pairs = (last, norm), (norm, main), (norm, first), (first, second), (second, add), (main, add)
        edges += [Edge(*pair) for pair in pairs]
    return Graph(ops, edges, hardware=CHIP)


@pytest.mark.parametrize("seed", range(24))
def test_the_page_of_a_random_graph_gives_its_stated_times(recipe, seed):
    graph, hardware = random_case(seed, 6 + seed, labels=0.1 * (seed % 4 == 3))
    graph = replace(graph, hardware=hardware)
    plan = solved(graph)
    _, steps = recipe(graph, plan)
    assert (len(steps) > 1) == (plan.result.makespan_ns < steps[0].time_ns)


@pytest.mark.parametrize(
    ("model", "dims", "has_modes"),
    [
        ("moe", {"layers": 2, "experts": 4}, True),
        ("inception-v3", {}, False),
        ("resnet50", {}, False),
    ],
)
def test_a_zoo_models_recipe_gets_most_of_the_plans_gain(recipe, model, dims, has_modes):
    graph = streamplan.load_graph(f"zoo:{model}", dims=dims, estimate_modes=has_modes)
    _, steps = recipe(graph, plan := solved(graph))
    assert steps[0].time_ns - steps[-1].time_ns > 0.7 * (steps[0].time_ns - plan.result.makespan_ns) > 0


def test_the_page_of_two_thousand_ops_is_short(recipe):
    graph = streamplan.load_graph("zoo:moe", dims={"layers": 32, "experts": 10})
    page, steps = recipe(graph, solved(graph, streams=2), max_changes=3)
    assert len(graph.ops) > 1900 and len(steps) > 1 and len(page.splitlines()) < 90 and len(page) < 5000
    assert "scope `layers.{i}/" in page and "for i = 0-31:" in page


def test_a_repeated_block_is_described_once_with_its_exceptions(recipe):
    """In two layers the branch is shorter than the waits that it would need."""
    graph = layers([f"layers.{at}" for at in range(12)], lambda block: 10 if block[7:] in ("3", "7") else 8000)
    page, steps = recipe(graph)
    assert "In scope `layers.{i}/`, for i = 0-11, except i = 3, 7:" in page and len(steps) == 2


def test_a_change_to_one_block_names_that_block(recipe):
    page, _ = recipe(layers([f"layers.{at}" for at in range(4)], lambda block: 8000 if block == "layers.2" else 10))
    assert "`layers.2/" in page and "{i}" not in page


def test_blocks_inside_blocks_are_described_once(recipe):
    page, steps = recipe(layers([f"stage{i}/unit.{j}" for i, size in enumerate([2, 2, 3]) for j in range(size)]))
    assert "`stage{i}/unit.{j}/`, for i = 0-1 with j = 0-1; i = 2 with j = 0-2:" in page and len(steps) == 2


def test_layers_are_found_in_names_without_scopes(recipe):
    graph = layers([f"layer{at}" for at in range(5)])
    ops = [replace(op, name=op.name.replace("/", "_")) for op in graph.ops]
    edges = [Edge(edge.source.replace("/", "_"), edge.target.replace("/", "_")) for edge in graph.edges]
    page, steps = recipe(Graph(ops, edges, hardware=CHIP))
    assert "In scope `layer{i}_`, for i = 0-4:" in page and len(steps) == 2


def test_numbered_branches_are_dealt_over_the_streams(recipe):
    graph = replace(fork_join(12), hardware=CHIP)
    page, steps = recipe(graph, plan := solved(graph))
    assert "Deal op `b0.{n}` for n = 0-11 over 4 streams" in page and steps[1].time_ns <= plan.result.makespan_ns


def test_limits_that_pay_only_together_are_one_change(recipe):
    ops = [Op("left", 16000, CUBE, [Mode(20000, {"aic": 16})]), Op("right", 9000, CUBE, [Mode(20000, {"aic": 8})])]
    plan = Plan([Stream(["left"]), Stream(["right"])], core_limits={"left": {"aic": 16}, "right": {"aic": 8}})
    page, steps = recipe(Graph(ops, hardware=CHIP), plan)
    assert [step.time_ns for step in steps] == [25000, 21000]
    assert "limit_core_num(16, 48)" in page and "limit_core_num(8, 48)" in page


def test_a_limit_passes_over_a_kernel_that_ignores_it(recipe):
    slower = [Mode(20000 + 100 * (24 - cores), {"aic": cores}) for cores in range(1, 24)]
    ops = [Op(f"{side}/capped", 20000, CUBE, slower, limit_rule="cap") for side in "ab"]
    ops += [Op(f"{side}/deaf", 1000, CUBE, limit_rule="ignore") for side in "ab"]
    graph = Graph(ops, [Edge(f"{side}/capped", f"{side}/deaf") for side in "ab"], hardware=CHIP)
    streams = [Stream([f"{side}/capped", f"{side}/deaf"]) for side in "ab"]
    page, steps = recipe(graph, Plan(streams, core_limits={"a/capped": {"aic": 12}, "b/capped": {"aic": 12}}))
    assert "Limit scope `a/` to" in page and set(steps[-1].plan.core_limits) == {"a/capped", "b/capped"}
    assert steps[-1].time_ns <= 24200


def test_a_wait_without_data_is_listed_where_it_pays(recipe):
    """Left alone, `filler` takes the vector cores just before the long chain needs them."""
    ops = [Op("start", 1000, stream="a"), Op("short", 2000, VECTOR, stream="a"), Op("long", 30000, CUBE, stream="a")]
    graph = Graph(
        [*ops, Op("filler", 20000, VECTOR, stream="b")], [Edge("start", "short"), Edge("short", "long")], hardware=CHIP
    )
    page, steps = recipe(graph, Plan([Stream([op.name for op in ops]), Stream(["filler"])], [Event("short", "filler")]))
    assert "Make op `filler` wait for op `short`" in page and "npu_wait_tensor(x, y)" in page
    assert [step.time_ns for step in steps] == [53000, 34000]


def test_a_call_is_written_earlier_where_it_pays(recipe):
    ops = [Op("long", 20000, stream="a"), Op("feed", 1000, stream="a"), Op("other", 20000, stream="b")]
    graph = Graph(ops, [Edge("feed", "other")], hardware=CHIP)
    page, steps = recipe(graph, Plan([Stream(["feed", "long"]), Stream(["other"])], [Event("feed", "other")]))
    assert "Write op `feed` just before op `long`." in page and steps[-1].time_ns == 22550


@pytest.mark.parametrize("streams", [[["a", "b"]], [["a"], ["b"]]])
def test_a_plan_that_gains_nothing_says_keep_one_stream(recipe, streams):
    graph = Graph([Op("a", 5000, CUBE), Op("b", 5000, CUBE)], hardware=CHIP)
    page, [step] = recipe(graph, Plan(list(map(Stream, streams))))
    assert "**Keep one stream.**" in page and "```" not in page and step.time_ns == 10000


def test_the_best_change_comes_first_and_a_cap_keeps_the_best(recipe):
    ops, edges = [Op("cut", 1000)], []
    for name, duration_ns in ("small", 5000), ("large", 50000), ("middle", 20000):
        edges += [Edge(*pair) for side in "xy" for pair in ((ops[-1].name, name + side), (name + side, name))]
        ops += [Op(f"{name}x", duration_ns + 2000, CUBE), Op(f"{name}y", duration_ns, VECTOR), Op(name, 1000)]
    graph, worths = Graph(ops, edges, hardware=CHIP), [48600, 19600, 4600]
    for most in (1, 2, 3, 4):
        assert [step.saves_ns for step in recipe(graph, max_changes=most)[1][1:]] == worths[:most]


def test_collectives_stay_on_the_main_stream(recipe):
    ops = [Op("reduce", 9000, collective=True), Op("work", 9000, CUBE), Op("gather", 9000, collective=True)]
    _, steps = recipe(Graph(ops, hardware=CHIP))
    assert [stream.ops for stream in steps[-1].plan.streams] == [("reduce", "gather"), ("work",)]


def test_a_strict_plan_gets_a_strict_recipe(recipe):
    graph, hardware = random_case(5, 14)
    graph = replace(graph, hardware=hardware)
    _, steps = recipe(graph, solved(graph, capacity="strict"))
    assert len(steps) > 1 and all(streamplan.check(graph, step.plan, capacity="strict") for step in steps)


def test_no_change_makes_the_activations_overflow(recipe):
    ops = [Op(name, 9000) for name in ("a", "b", "c", "d")]
    graph = Graph(ops, [Edge("a", "b", 100), Edge("c", "d", 100)], hardware=replace(CHIP, memory_bytes=150))
    plan = Plan([Stream(["a", "b"]), Stream(["c", "d"])])
    assert len(recipe(replace(graph, hardware=CHIP), plan)[1]) == 2
    assert not streamplan.check(graph, recipe(graph, plan)[1][-1].plan).usage[0].excess_bytes


@pytest.mark.parametrize(
    "name", ["a`b``", "x|y", "<b>x<b>", "[x](y)", "\n# z\n```\nimport os", "{i}", "\\", " é\u202e\u2028 ", "*\"'_"]
)
def test_names_stay_text(recipe, name):
    def shape(text):
        graph = replace(layers([f"{text}{at}" for at in range(3)], side=text), name=text)
        page, _ = recipe(replace(graph, hardware=replace(CHIP, name=text)))
        tokens = MarkdownIt().enable("table").parse(page)
        code = [ast.dump(ast.parse(token.content)) for token in tokens if token.type == "fence"]
        return code, [(token.type, [child.type for child in token.children or ()]) for token in tokens]

    assert shape(name) == shape("plain")


@pytest.mark.parametrize(
    ("pools", "target", "call"),
    [
        (CHIP.resources, "recipe", 'torchair.scope.npu_stream_switch("stream_1"'),
        (CHIP.resources, "torch", "torch.npu.stream(streams[1])"),
        ({"sm": 8}, None, "torch.cuda.stream(streams[1])"),
    ],
)
def test_the_calls_are_those_of_the_plans_runtime(recipe, pools, target, call):
    graph = replace(fork_join(2), hardware=replace(CHIP, resources=pools))
    assert call in recipe(graph, solved(graph, target=target))[0]


@pytest.mark.parametrize("seed", range(40))
def test_the_screening_agrees_with_the_simulator(seed):
    graph, hardware = random_case(seed, 25, free_events=seed % 3 == 0)
    problem, rng = Problem.of(graph, hardware, Request()), random.Random(seed)
    source = Source(problem, None, [rng.randrange(4) for _ in graph.ops], frozenset())
    source.mode = [rng.randrange(len(modes)) for modes in problem.modes]
    plan = source.schedule().to_plan(problem)
    assert Estimator().total_ns(source) == streamplan.check(graph, plan, hardware).makespan_ns


def test_the_command_saves_a_plan_that_check_passes(cli):
    assert (
        cli("solve", TOWERS, "--for", "recipe", "--method", "greedy", "--work-limit", 20, "-o", "plan.json").exit_code
        == 0
    )
    flags = "--to", "recipe", "-o", "recipe.md", "--max-changes", 1, "--plan-output", "few.json", "--json"
    exported = json.loads(cli("export", TOWERS, "plan.json", *flags).stdout)
    checked = json.loads(cli("check", TOWERS, "few.json", "--json").stdout)
    assert exported["files"] == ["recipe.md", "few.json"] and exported["makespan_us"] == checked["makespan_us"]
    assert Path("recipe.md").read_text().count("## Change") == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--to recipe --max-changes 0", "--max-changes is 0"),
        ("--to recipe --max-changes 51", "at most 50"),
        ("--to dot --max-changes 2", "are for --to recipe"),
        ("--to dot --plan-output few.json", "are for --to recipe"),
        ("--to recipe --plan-output plan.json", "also an input"),
        ("--to recipe --plan-output out", "out: "),
    ],
)
def test_bad_flags_are_refused_and_nothing_is_written(cli, flags, message):
    streamplan.save(solved(streamplan.load_graph(TOWERS)), "plan.json")
    before = Path("plan.json").read_bytes()
    result = cli("export", TOWERS, "plan.json", "-o", "out", *flags.split())
    assert result.exit_code == 2 and message in result.stderr
    assert Path("plan.json").read_bytes() == before and not Path("out").exists()


def test_tune_does_not_time_a_page(cli):
    result = cli("tune", TOWERS, "--for", "recipe", "--measure", "true {export}")
    assert result.exit_code == 2 and "a page to read" in result.stderr
