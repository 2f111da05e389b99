"""The share of the budget that each step of a solve gets. Each is a share of what is left when the step begins."""

from typing import NamedTuple


class Included(NamedTuple):
    """The budget of a direct method inside `auto`, which usually ends long before it. See `Budget.lend`."""

    of_time: float
    charged_work: float


# The whole solve
AFTERWARDS = 1 / 3  # at most, kept back for the figures under noise
ROBUST_CHOICE = 0.3  # for ranking under noise the plans that no search on scenarios has seen
CAPTURED = 0.3  # for planning the captured graph, when the run that was asked for is eager and host-bound
WITH_QUEUEING = 0.15  # for what `--capacity queue` would gain. Under a work limit it is extra.
CONFLICT_TRIAL = 0.3  # for each solve with fewer constraints. Under a work limit each has the whole limit, as extra.
PRUNING, PRUNING_WORK = 0.04, 400  # Under a work limit it is extra, and at least so many units.
SIMPLIFYING = 0.45  # for `--within`. Under a work limit it is as much again as the limit.
FEWER_STREAMS, FEWER_EVENTS = 0.25, 0.93  # for each stream, and then for the events; the rest is for pruning
AFTER_CRASH = 0.05  # of the whole limit, for `greedy`

# One device: the direct methods inside `auto`
GREEDY = Included(1, 0.08)
DP, DP_FEW_CHECKS = Included(0.5, 0.08), Included(0.25, 0.08)
QUICK_BASELINES, QUICK_BASELINES_FEW_CHECKS = Included(0.5, 0), Included(0.1, 0)
DP_SHORT = Included(0.04, 0)
QUICK_BASELINES_SHORT, QUICK_BASELINES_SHORT_QUEUE = Included(0.01, 0), Included(0.25, 0)
SLOW_BASELINES = Included(0.04, 0)

# One device: the race between the caps, in order. SMALL is for a graph that CP-SAT may prove.
SEEDS, SEEDS_LARGE, SEED_CHECKS = 0.08, 0.25, 0.15
BOUNDS = 0.12
ALL_CAPS, ALL_CAPS_SMALL = 0.25, 0.06
PIECES, PIECES_AT_LEAST = 0.4, 0.02  # times the small pieces' part of the gap
FIRST_PROOF, FIRST_PROOF_SMALL = 0.15, 0.3
BEST_CAPS = 0.35
WIDENING, WIDENING_SMALL = 0.7, 0.15
BEST_CAP, FITTED_BOUND = 0.9, 0.65  # The bound has that share of one job.
POLISH = 0.85
LOWER_CAP_PROOFS = 0.3
LAST = 0.97  # of any step that has only bookkeeping after it
ROUND_CHECKS = 0.25  # the most of a round that checking its plans may take

# One device: the search on scenarios
ROBUST_SWEEP = {"free": 0.7, "fixed": 0.2}  # by order, for the plans at the given durations that it starts from
SCENARIOS_FIRST, SCENARIOS_LAST = 0.4, 0.96
SCENARIO_RANKING = 0.01  # of the whole search, each time
OWN_PLANS, MEAN_PLAN = 0.55, 0.2  # for buckets: each alone, and then their mean durations

# One device: other methods and steps
WIDEST_PROOF = 0.75  # an exact method at the largest cap, if smaller ones are open
BEFORE_REPAIR = 0.75  # for a search whose times may miss a deadline that its own clock keeps
EVENT_REPAIR = 1 / 30  # for each plan with more than `max_events`
GREEDY_PLACER, GREEDY_PLACER_ALONE, EXACT_PLACER = 0.3, 0.9, 0.95
UNRESTRICTED, UNRESTRICTED_TIGHT, RESTRICTED = 0.9, 0.4, 0.9  # where activations may overflow
NO_FITTING_ORDER = 0.1  # where the search for one failed, so that only luck gives a plan
ONE_PLAN = 0.9  # for `greedy` at one cap of a very large graph
ONE_PASS = 0.1  # the most that list scheduling may take at one cap of a large graph
LARGE_GREEDY_CHECKS, LARGE_SEARCH_CHECKS = 0.6, 0.3

# Several devices, in order
ONE_DEVICE_AT_LEAST = 0.15
MAPPING = 0.7  # The rest is for the streams of each device.
MAPPING_SEEDS, MAPPING_SEEDS_UNASKED, EACH_MINIMUM = 0.45, 0.1, 0.3
SEED_DP, SEED_OTHER = 2 / 3, 1 / 9  # of the seeds' share
SEED_PIECES = 0.5  # of all that is left for mapping; they mostly end early
SEED_GREEDY_TIME, SEED_BASELINE_TIME = 1, 0.5
SMALL_MAPPING_ROUNDS = (("search", 0.05), ("cpsat", 0.9), ("search", 0.9))
MAPPING_SEARCH, MAPPING_PROOF, MAPPING_LAST = 0.3, 0.6, 0.95
DEVICE_STREAMS, DEVICE_STREAMS_COUNTED = 0.6, 0.05  # Under a work limit these jobs have a budget of their own.
DEVICE_STREAM_SEARCH, MOVES, DEVICE_STREAMS_LAST = 0.3, 0.7, 0.95

# Fusion
FUSION_ACCOUNT = 0.2  # at most, kept back for listing the merges
FUSION_BOUNDS = 0.08
FUSION_TRIALS, EVERY_CHOICE, UNFUSED_OF_TWO = 0.25, 0.5, 0.48
FUSED, FUSED_CLEAR_GAIN = 0.45, 0.7
