from types import SimpleNamespace

from streamplan.heuristics import budget
from streamplan.heuristics.budget import Budget


def test_a_pause_stops_every_budget_until_the_last_of_those_that_overlap_ends(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(budget._CLOCK, "_state", (0.0, None))
    whole = Budget(seconds=8)
    first, second = whole.portion(4000), whole.portion(2000)
    now[0] += 1
    pauses = first.paused(), whole.paused()
    for pause in pauses:
        pause.__enter__()
    for pause in pauses:
        now[0] += 60
        assert second.is_paused and second.left == 1000
        pause.__exit__(None, None, None)
    now[0] += 0.5
    assert (whole.left, first.left, second.left) == (6500, 2500, 500)
