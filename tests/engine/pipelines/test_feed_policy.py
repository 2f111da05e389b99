"""The policy of live feeds, on a virtual clock."""

import math
import random
from collections import Counter, defaultdict, deque
from dataclasses import replace

import pytest

from streamplan.heuristics.budget import Budget
from streamplan.models.errors import InputError
from streamplan.models.feeds import FeedClass, Feeds, FeedStage, Stress
from streamplan.models.hardware import Hardware
from streamplan.models.simulator import replay
from streamplan.pipelines.feeds.bounds import obstacle
from streamplan.pipelines.feeds.capacity import most_feeds
from streamplan.pipelines.feeds.designs import all_designs
from streamplan.pipelines.feeds.policy import Feed, Policy
from streamplan.pipelines.feeds.room import lack_of_room, recommend
from streamplan.pipelines.feeds.simulation import simulate
from streamplan.pipelines.feeds.steady import steady_state
from streamplan.pipelines.feeds.unrolling import UnrolledFeeds
from streamplan.pipelines.live.planning import CardPlan, FeedRefusedError, admit, posts
from streamplan.pipelines.live.tally import MAX_FAULTS, Latencies, NodeTimes, Tally
from streamplan.pipelines.live.watchdog import Patience

MS, SECOND = 10**6, 10**9


def cameras(count=1, deadline_ms=30, name="cams", **fields):
    return FeedClass(name, count, 25, deadline_ms * MS, **fields)


def random_site(rng, **stress):
    stages = []
    for at in range(rng.randint(1, 5)):
        after = rng.choice([None, [s.name for s in stages if rng.random() < 0.5]])
        times = rng.randint(0, 2 * MS), rng.randint(1, 3 * MS)
        stages.append(FeedStage(f"s{at}", *times, {rng.choice("xy"): 1}, rng.choice([1, 2, 4]), after=after))
    classes = [
        FeedClass(
            name, rng.randint(1, 6), rng.choice([25, 50]), rng.choice([15, 40, 90]) * MS, rng.randint(0, 2), quota
        )
        for name, quota in [("a", {}), ("b", {"x": 1})][: rng.randint(1, 2)]
    ]
    hardware = Hardware(resources={"x": rng.randint(1, 3), "y": rng.randint(1, 2)})
    return Feeds(tuple(stages), tuple(classes), hardware, rng.choice(["in_step", "staggered"]), stress=Stress(**stress))


def test_without_jitter_the_policy_gives_the_times_of_the_unrolled_plan():
    for seed in range(80):
        feeds = random_site(rng := random.Random(seed), jitter=0, ageing_ns=0, queue=100)
        design = rng.choice(list(all_designs(feeds)))
        run = UnrolledFeeds(feeds, design, feeds.given, 3)
        finish_ns = replay(run.execution()).finish_ns
        planned = sorted((frame.kind, frame.arrival_ns, frame.end_ns(finish_ns)) for frame in run.frames)
        ended = simulate(feeds, design, feeds.given, 3)
        assert sorted((frame.feed.kind, frame.arrival_ns, frame.end_ns) for frame in ended) == planned, seed


def test_no_bound_denies_a_graph_of_stages_that_holds():
    ruled_out = 0
    for seed in range(60):
        feeds = random_site(rng := random.Random(seed))
        design = rng.choice(list(all_designs(feeds)))
        if total := next((n for n in range(1, 30) if obstacle(feeds, design, feeds.mix(n))), None):
            assert steady_state(feeds, design, feeds.mix(total), Budget(work=30)) is None, seed
            ruled_out += 1
    assert ruled_out > 40


@pytest.mark.parametrize("seed", range(20))
def test_amid_faults_and_churn_every_frame_ends_once_in_order_and_no_limit_is_passed(seed):
    feeds = random_site(rng := random.Random(seed), queue=2)
    design, ended, running, broken, seen = rng.choice(list(all_designs(feeds))), [], [], set(), defaultdict(set)
    policy = Policy(feeds, design, lambda _: b"" if rng.random() < 0.9 else None, ended.append, until_ns=math.inf)
    everyone = []
    for now in range(0, 600 * MS, MS):
        if now == 0 or rng.random() < 0.05:
            everyone.append(feed := Feed("", rng.randrange(len(feeds.classes))))
            policy.members[feed.kind].append(feed)
        if rng.random() < 0.02 and (members := rng.choice(policy.members)):
            members.remove(rng.choice(members))
        policy.advance(now)
        for batch in [batch for batch in running if rng.random() < 0.3]:
            running.remove(batch)
            if has_failed := rng.random() < 0.05:
                broken.update(batch.frames)
            for frame in batch.frames:
                seen[frame].add(batch.node)
            policy.finish(batch, now, has_failed=has_failed)
        for batch in policy.start(now):
            running.append(batch)
            assert 0 < len(batch.frames) <= min(design.batch, design.nodes[batch.node].max_batch)
            assert all(seen[frame] >= set(design.nodes[batch.node].after) for frame in batch.frames)
        held = sum((Counter(dict(design.nodes[b.node].demands[b.kind])) for b in running), Counter())
        assert all(units <= feeds.pools[pool] for pool, units in held.items())
        assert all(len(feed.unfinished) <= 2 for feed in everyone)
    policy.close(now)
    for batch in running:
        broken.update(batch.frames)
        policy.finish(batch, now, has_failed=True)
    policy.drop_waiting(now)
    assert len(set(ended)) == len(ended) == sum(feed.arrived for feed in everyone) > 0
    assert {frame for frame in ended if frame.status == "failed"} == broken
    assert all(len(seen[frame]) == len(design.nodes) for frame in ended if frame.status == "done")
    for feed in everyone:
        numbers = [frame.number for frame in ended if frame.feed is feed and frame.status == "done"]
        assert numbers == sorted(numbers)


def test_a_batch_does_not_wait_for_a_silent_feed_or_a_failed_frame():
    feeds = Feeds((FeedStage("a", MS), FeedStage("b", MS, max_batch=3)), (cameras(3),), batch=3)
    design, silent = next(all_designs(feeds)), Feed("silent", 0)
    policy = Policy(feeds, design, lambda feed: None if feed is silent else b"", lambda _: None, until_ns=1)
    policy.members[0] += [Feed("bad", 0), silent, Feed("good", 0)]
    policy.advance(0)
    policy.finish(*policy.start(0), MS, has_failed=True)
    policy.finish(*policy.start(MS), 2 * MS)
    assert [[frame.feed.name for frame in batch.frames] for batch in policy.start(2 * MS)] == [["good"]]


def test_in_overload_no_feed_starves_and_a_quota_caps_its_class():
    classes = cameras(20, name="high", quota={"core": 1}), cameras(20, name="low", priority=3)
    feeds = Feeds((FeedStage("infer", 10 * MS, demand={"core": 1}),), classes, Hardware(resources={"core": 3}))
    done = [f for f in simulate(feeds, next(all_designs(feeds)), feeds.given, 100) if f.status == "done"]
    each = Counter(frame.feed.name for frame in done if frame.end_ns <= 4 * SECOND)
    assert len(each) == 40 and min(each.values()) >= 15
    assert sum(number for name, number in each.items() if name.startswith("high")) == pytest.approx(400, rel=0.05)


def test_after_a_long_pause_the_frames_are_not_all_laid_out_at_once():
    feeds, pending = Feeds((FeedStage("a", MS),), (cameras(),)), []
    policy = Policy(
        feeds,
        next(all_designs(feeds)),
        lambda _: b"",
        lambda _: pending.append(len(policy._arrivals)),
        until_ns=math.inf,
    )
    policy.members[0].append(Feed("", 0))
    policy.advance(40 * SECOND)
    assert len(pending) == 1001 - 2 and max(pending) <= 1


def test_a_pool_has_a_worker_for_each_submission_that_can_run_at_once():
    stages = [FeedStage("a", MS, demand={"decoder": 1, "host": 1}), FeedStage("b", MS, demand={"core": 2})]
    hardware = Hardware(resources={"decoder": 200, "host": 3, "core": 9})
    feeds = Feeds((*stages, FeedStage("c", MS, demand={"core": 4})), (cameras(),), hardware, reserved={"core": 1})
    assert posts(feeds, [CardPlan(next(all_designs(feeds)), (1,))]) == {(0, "decoder"): 3, (0, "core"): 4}


def test_a_flood_of_one_fault_hides_no_other():
    (tally := Tally([], [], deque())).note(0, "died", "")
    for at_ns in range(1000):
        tally.note(at_ns, "raised", "")
    assert Counter(fault.kind for fault in tally.latest_faults()) == {"died": 1, "raised": MAX_FAULTS}


def diamond(**fields):
    stages = [FeedStage("a", MS), FeedStage("b", 5 * MS), FeedStage("c", 7 * MS, after=["a"])]
    return Feeds((*stages, FeedStage("d", MS, after=["b", "c"])), (cameras(),), stress=Stress(jitter=0), **fields)


def test_stages_side_by_side_overlap_and_are_not_merged():
    feeds = diamond()
    latencies = {d.serial: next(simulate(feeds, d, (1,), 1)).latency_ns for d in all_designs(feeds)}
    assert latencies == {False: 9 * MS, True: 14 * MS}
    assert all(len(design.nodes) == 4 for design in all_designs(feeds))


@pytest.mark.parametrize(("after", "message"), [("bb", 'did you mean "b"'), ("b", "no cycle"), ("a", "no cycle")])
def test_a_stage_comes_only_after_earlier_ones(after, message):
    with pytest.raises(InputError, match=message):
        Feeds((FeedStage("a", MS, after=[after]), FeedStage("b", MS)), (cameras(),))


def test_with_a_hand_off_merged_stages_each_pay_their_fixed_cost():
    feeds = Feeds((FeedStage("a", 0, 2 * MS), FeedStage("b", 0, 3 * MS)), (cameras(),))
    fixed = [[*all_designs(one)][-1].nodes[0].submit_ns for one in (feeds, replace(feeds, handoff_ns=7))]
    assert fixed == [3 * MS, 5 * MS + 7]


def test_the_recommendation_falls_as_the_jitter_grows_and_holds_under_other_seeds():
    found = []
    for jitter in (0, 0.1, 0.5):
        feeds = Feeds((FeedStage("infer", 3 * MS, jitter=jitter),), (cameras(),))
        found.append(recommend(feeds, most_feeds(feeds, all_designs(feeds), Budget(work=500)), Budget(work=500)))
        assert not lack_of_room(feeds, found[-1].design, (found[-1].feeds,), Budget(work=500, seed=5))
    assert found[0].feeds == 10 > found[1].feeds > found[2].feeds > 0


def test_a_feed_joins_the_emptiest_card_with_a_larger_batch_or_is_refused():
    feeds = Feeds((FeedStage("infer", MS, 20 * MS, max_batch=4),), (cameras(),), stress=Stress(jitter=0))
    single = next(all_designs(feeds))
    card, design = admit(feeds, [CardPlan(replace(single, batch=4), (3,)), CardPlan(single, (1,))], 0, {})
    assert (card, design.batch) == (1, 2)
    with pytest.raises(FeedRefusedError, match=r"is refused.*above 100%"):
        admit(feeds, [CardPlan(design, (4,))], 0, {})
    with pytest.raises(FeedRefusedError):
        admit(feeds, [CardPlan(single, (1,))], 0, {("infer",): NodeTimes(50, 50, MS, 2 * MS)})


def test_the_watchdog_learns_a_slow_stage_and_stays_quick_for_a_fast_one():
    slow, fast = Patience(MS), Patience(MS)
    slow.expired(slow.limit_ns(is_first_call=True))
    assert slow.limit_ns(is_first_call=True) == 2 * SECOND
    slow.answered(3 * SECOND // 2, is_first_call=True)
    assert slow.limit_ns(is_first_call=False) == 3 * SECOND
    fast.answered(3 * SECOND, is_first_call=True)
    fast.answered(MS, is_first_call=False)
    fast.expired(SECOND)
    assert (fast.limit_ns(is_first_call=False), fast.limit_ns(is_first_call=True)) == (SECOND, 6 * SECOND)


def test_the_histogram_gives_percentiles_to_a_quarter_of_a_percent():
    latencies = Latencies()
    for ms in range(1, 201):
        latencies.add(ms * MS)
    assert [latencies.percentile_ns(p) for p in (50, 99)] == pytest.approx([100 * MS, 198 * MS], rel=0.0026)
