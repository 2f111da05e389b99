import json
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

import streamplan
from streamplan.formats.feeds_json import FEEDS
from streamplan.heuristics.budget import Budget
from streamplan.models.feeds import FeedClass, Feeds, FeedStage, Stress
from streamplan.models.hardware import Hardware
from streamplan.models.request import Request
from streamplan.models.simulator import replay
from streamplan.pipelines.answer import Question
from streamplan.pipelines.feeds.bounds import least_cards, obstacle
from streamplan.pipelines.feeds.capacity import most_feeds
from streamplan.pipelines.feeds.designs import all_designs
from streamplan.pipelines.feeds.search import answer_for
from streamplan.pipelines.feeds.steady import steady_state
from streamplan.pipelines.feeds.unrolling import UnrolledFeeds

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "docs/examples/video-feeds.json"
MS = 10**6


def stage(name, frame_ms, submit_ms=0, pool=None, **fields):
    return FeedStage(name, round(frame_ms * MS), round(submit_ms * MS), {pool: 1} if pool else {}, **fields)


def cameras(count=1, deadline_ms=30, fps=25, name="cams", **fields):
    return FeedClass(name, count, fps, deadline_ms * MS, **fields)


def site(stages, *classes, pools=None, **fields):
    fields.setdefault("stress", Stress(frames=10))
    return Feeds(tuple(stages), classes or (cameras(),), Hardware(resources=pools or {}), **fields)


def solved(feeds, work=3000, seed=0):
    return answer_for(feeds, Question(None, {}, Request(work_limit=work, seed=seed), lambda *_: None))


def most(feeds):
    found = most_feeds(feeds, all_designs(feeds), Budget(work=3000))
    assert found.is_proved and found.obstacles
    return found.feeds


def latencies(feeds, design, counts, rounds):
    run = UnrolledFeeds(feeds, design, counts, rounds)
    finish_ns = replay(run.execution()).finish_ns
    return [
        max((frame.end_ns(finish_ns) - frame.arrival_ns for frame in run.frames if frame.kind == kind), default=0)
        for kind in range(len(counts))
    ]


def test_cameras_in_step_are_held_by_the_deadline_and_staggered_ones_by_the_load():
    feeds = site([stage("decode", 2), stage("infer", 4), stage("post", 1)])
    assert most(feeds) == 6  # 2 + 4N + 1 <= 30
    assert most(replace(feeds, arrivals="staggered")) == 10  # 4N <= 40


def test_a_backlog_that_grows_slowly_is_not_taken_for_a_steady_state():
    feeds = site([stage("infer", 4.001)], cameras(deadline_ms=500), arrivals="staggered")
    design = next(all_designs(feeds))
    assert latencies(feeds, design, (10,), 50)[0] < 5 * MS
    assert steady_state(feeds, design, (10,), Budget(work=3000)) is None
    assert most(feeds) == 9


def test_a_serial_thread_waits_for_its_frame_where_a_pipeline_does_not():
    answer = solved(site([stage("a", 30), stage("b", 30)], cameras(deadline_ms=60)))
    assert (answer.serial.feeds, answer.serial.bound, answer.planned.feeds) == (0, 0, 1)


def test_with_nothing_to_batch_or_merge_serial_is_as_good_as_planned():
    answer = solved(site([stage("a", 2), stage("b", 4)]))
    assert answer.serial.feeds == answer.planned.feeds == 7


def test_a_batch_shares_the_fixed_cost():
    feeds = site([stage("infer", 1, 5, max_batch=10)])
    assert [most(replace(feeds, batch=batch)) for batch in (1, 5, 10)] == [5, 15, 20]  # 5 ceil(N / b) + N <= 30
    assert most(feeds) == 20


def test_the_wait_to_fill_a_batch_limits_its_size():
    # Pairs: 12 feeds load the unit to 6 x 6.5 / 40, and a frame takes 3.33 + 6.5 ms. Triples take over 5 + 7.25.
    feeds = site([stage("infer", 0.75, 5, max_batch=8)], cameras(deadline_ms=10), arrivals="staggered")
    found = most_feeds(feeds, all_designs(feeds), Budget(work=3000))
    assert (found.feeds, found.bound, found.held.design.batch) == (12, 12, 2)


def test_stages_on_one_unit_are_merged_to_save_a_submission():
    stages = [stage("a", 1, 2, "core"), stage("b", 1, 2, "core")]
    answer = solved(site(stages, pools={"core": 1}))
    assert (answer.serial.feeds, answer.planned.feeds) == (5, 7)  # 6N or 4N <= 30
    assert [node.name for node in answer.planned.held.design.nodes] == ["a+b"]
    assert most(site([stages[0], replace(stages[1], merge=False)], pools={"core": 1})) == 5


def test_stages_on_two_units_stay_apart_to_overlap():
    found = solved(site([stage("a", 1, 2), stage("b", 1, 2)])).planned
    assert (found.feeds, len(found.held.design.nodes)) == (9, 2)  # 3N + 3 <= 30, against 4N merged


def test_reserved_cores_and_quotas_are_not_used():
    stages, pools = [stage("infer", 10, pool="core")], {"core": 4}
    assert most(site(stages, pools=pools)) == 12
    assert most(site(stages, pools=pools, reserved={"core": 1})) == 9
    assert most(site(stages, cameras(quota={"core": 2}), pools=pools)) == 6


def test_a_quota_holds_back_its_own_class_only():
    feeds = site(
        [stage("infer", 10, pool="core")], cameras(3, quota={"core": 1}), cameras(2, name="free"), pools={"core": 3}
    )
    assert latencies(feeds, next(all_designs(feeds)), (3, 2), 1) == [30 * MS, 10 * MS]


def test_the_feeds_are_spread_evenly_over_the_fewest_cards():
    answer = solved(site([stage("infer", 5)], cameras(20)))
    assert [card.counts for card in answer.spread.cards] == [(5,)] * 4
    assert (answer.spread.least_cards, answer.failure) == (4, None)
    graph, plan = answer.unrolled(2)
    assert Counter(op.device for op in graph.ops if op.type == "infer") == dict.fromkeys(range(4), 10)
    assert plan.result.makespan_ns == (40 + 25) * MS
    assert "give 4 or more" in solved(site([stage("infer", 5)], cameras(20), cards=3)).failure


def test_classes_get_their_own_cards_where_only_full_batches_hold():
    feeds = site([stage("infer", 1, 20, max_batch=8)], cameras(8), cameras(8, name="other"))
    answer = solved(feeds)
    assert ([card.counts for card in answer.spread.cards], answer.failure) == ([(8, 0), (0, 8)], None)


def test_a_class_that_no_card_can_hold_is_named():
    answer = solved(site([stage("infer", 5)], cameras(9), cameras(1, deadline_ms=4, name="urgent")))
    assert 'not even one feed of "urgent" fits' in answer.failure


def random_site(rng):
    pools = {"x": rng.randint(1, 3), "y": rng.randint(1, 2)}
    stages = [
        stage(f"s{at}", rng.randint(0, 4), rng.randint(1, 3), rng.choice("xy"), max_batch=rng.choice([1, 2, 4]))
        for at in range(rng.randint(1, 3))
    ]
    classes = [
        cameras(
            rng.randint(1, 3),
            rng.choice([15, 30, 90]),
            rng.choice([25, 50, 30]),
            name,
            quota=rng.choice([{}, {"x": 1}]),
        )
        for name in "ab"[: rng.randint(1, 2)]
    ]
    hardware = Hardware(resources=pools, event_latency_ns=rng.choice([0, MS]), event_wait_ns=rng.choice([0, MS // 4]))
    return Feeds(tuple(stages), tuple(classes), hardware, rng.choice(["in_step", "staggered"]))


def test_what_is_held_stays_so_in_a_long_replay_and_no_bound_denies_it():
    seen = Counter()
    for seed in range(240):
        feeds = random_site(rng := random.Random(seed))
        design = rng.choice(list(all_designs(feeds)))
        found = most_feeds(feeds, [design], Budget(work=100))
        if held := found.held:
            assert least_cards(feeds, held.counts) <= 1
            if seed % 3 == 0:
                assert latencies(feeds, design, held.counts, held.rounds + 6) == list(held.worst_ns), seed
                seen["slow to repeat"] += held.rounds > 1
        if obstacle(feeds, design, more := feeds.mix(found.feeds + 1)):
            assert steady_state(feeds, design, more, Budget(work=50)) is None, seed
            seen["ruled out"] += 1
    assert seen["slow to repeat"] > 10 and seen["ruled out"] > 100


def overloaded_site(**stress):
    classes = cameras(8, name="high"), cameras(2, name="low", priority=1)
    return site([stage("infer", 3)], *classes, arrivals="staggered", stress=Stress(**stress))


def test_ageing_cures_the_starvation_of_plain_priority():
    trials = {(trial.scenario, trial.policy): trial for trial in solved(overloaded_site()).trials}
    assert trials["overload", "priority"].overall.starved == ("low[0]", "low[1]")
    assert [key for key, trial in trials.items() if trial.overall.starved] == [("overload", "priority")]
    aged, plain = trials["overload", "ageing"].classes, trials["overload", "first-come"].classes
    assert aged["high"].p50_ns < plain["high"].p50_ns < aged["low"].p50_ns


def test_overload_drops_the_frames_that_find_the_queue_full():
    # Frames come every 5 ms and take 10. With room for one, every other is dropped. With two, 3, 5, 7 and 9 are.
    def outcome(queue):
        feeds = site([stage("infer", 10)], cameras(deadline_ms=15), stress=Stress(0, 0, 2, None, queue, 10))
        calm, *_, busy = solved(feeds).trials
        assert (calm.overall.dropped, calm.overall.missed, calm.overall.p99_ns) == (0, 0, 10 * MS)
        return busy.overall.dropped, busy.overall.missed, busy.overall.p50_ns, busy.overall.p99_ns

    assert outcome(1) == (5, 0, 10 * MS, 10 * MS)
    assert outcome(2) == (4, 4, 20 * MS, 20 * MS)


def test_the_seed_decides_the_jitter():
    feeds = overloaded_site(frames=10, arrival_jitter_ns=MS)
    assert solved(feeds, seed=1).trials == solved(feeds, seed=1).trials != solved(feeds, seed=2).trials


@pytest.mark.parametrize("work", [1, 30, 300])
def test_a_small_limit_claims_no_more_than_it_showed(work):
    answer = streamplan.pipeline(EXAMPLE, work_limit=work)
    assert answer.planned.feeds <= 72 <= answer.planned.bound
    assert (answer.to_json()["planned"]["one_more"] == "unknown") == (answer.planned.feeds < answer.planned.bound)
    assert answer.sections()[-1].parts[-1].startswith("Verdict")


@pytest.mark.parametrize("arrivals", ["staggered", "in_step"])
def test_the_manual_has_the_figures_of_the_example(tmp_path, arrivals):
    (path := tmp_path / "feeds.json").write_text(json.dumps(json.loads(EXAMPLE.read_text()) | {"arrivals": arrivals}))
    answer = streamplan.pipeline(path, work_limit=10_000)
    planned = answer.planned
    more = "does not fit" if planned.is_proved else f"unknown; at most {planned.bound} fit"
    row = f"| `{arrivals}` | {answer.serial.feeds} | {planned.feeds} | {planned.held.design.batch} | {more} |"
    assert row in (ROOT / "docs/reference/pipelines/feeds.md").read_text()
    assert "detect+keypoints" in [node.name for node in planned.held.design.nodes]
    if arrivals == "staggered":
        assert {t.policy: len(t.overall.starved) for t in answer.trials if t.overall.starved} == {"priority": 12}


def small_file(**changes):
    stages = [
        {"name": "decode", "frame_us": 1000},
        {"name": "infer", "frame_us": 1000, "submit_us": 4000, "max_batch": 4},
    ]
    classes = [{"name": "cams", "count": 4, "fps": 25, "deadline_us": 30000}]
    Path("f.json").write_text(json.dumps({"kind": "feeds", "stages": stages, "feeds": classes} | changes))
    return "f.json"


def test_dims_pin_the_answer_and_other_commands_take_its_plan(cli):
    dims = "--dim", "feeds=9", "--dim", "batch=2", "--dim", "cards=3"
    ran = cli("pipeline", small_file(), *dims, "--work-limit", 500, "--json", "-o", "p.json")
    cards = json.loads(ran.stdout)["cards"]
    assert [(card["feeds"], card["batch"], card["holds"]) for card in cards] == [({"cams": 3}, 2, True)] * 3
    assert json.loads(cli("check", "p.graph.json", "p.json", "--json").stdout)["devices"] == 3
    assert cli("report", "p.graph.json", "p.json", "-o", "p.html").exit_code == 0
    assert cli("export", "p.graph.json", "p.json", "--to", "launch-list", "-o", "list.json").exit_code == 0
    assert cli("pipeline", "f.json", "--dim", "feeds=90", "--dim", "cards=1", "--work-limit", 100).exit_code == 1


CLASS = {"name": "cams", "count": 4, "fps": 25, "deadline_us": 30000}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reserved": {"infer": 1}}, "reserve fewer"),
        ({"reserved": {"infr": 1}}, 'unknown pool "infr"; did you mean "infer"'),
        ({"feeds": [CLASS | {"quota": {"gpu": 1}}]}, 'quota of class "cams" names the unknown pool'),
        ({"feeds": [CLASS, CLASS]}, 'two classes are named "cams"'),
        ({"feeds": [CLASS, CLASS | {"name": "ntsc", "fps": 29.97}]}, "round them up"),
        ({"feeds": []}, "the number of classes"),
        ({"stages": [{"name": "a", "frame_us": 0}]}, "no stage takes any time"),
        ({"batch": 5}, "give at most 4"),
        ({"arrivals": "random"}, '"in_step" or "staggered"'),
        ({"stress": {"jitter": 10}}, "give from 0 to 2"),
    ],
)
def test_bad_input_gets_one_line(cli, changes, message):
    ran = cli("pipeline", small_file(**changes))
    assert (ran.exit_code, len(ran.stderr.splitlines())) == (2, 1)
    assert message in ran.stderr


def test_the_schema_has_every_field_of_the_example():
    assert json.loads(EXAMPLE.read_text()).keys() <= FEEDS.schema()["properties"].keys()
