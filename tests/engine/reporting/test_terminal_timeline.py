import json

import pytest
from playbacks import AWKWARD, chain_of, random_playbacks, two_devices
from rich.cells import cell_len

from streamplan import save
from streamplan.models.plan import Plan
from streamplan.reporting.terminal import MAX_ROWS, timeline_lines


def test_a_cell_of_ten_nanoseconds_shows_what_runs_in_it():
    assert timeline_lines(two_devices(), 59, "ascii") == [
        "d0 stream 0 |####a#########b#####                    |  50%",
        "d0 stream 1 |          ====                          |   8%",
        "link 0 to 1 |                    ##                  |   5%",
        "d1 stream 0 |                      ########d#########|  45%",
        "            0                         0.4 us simulated busy",
        "            # critical path  = busy  . under half",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "gbk", "cp437"])
@pytest.mark.parametrize("name", [*AWKWARD, "\x1b[2J", "e\u0301🙂"])
def test_rows_line_up_and_can_be_printed_whatever_the_name(name, encoding):
    for width in 40, 61, 120:
        lines = timeline_lines(chain_of([name, "next"], streams=2), width, encoding)
        assert [cell_len(line) for line in lines[:3]] == [width] * 3 and cell_len(lines[3]) <= width
        assert all(line.isprintable() and line.encode(encoding) for line in lines)
        assert ("█" in lines[-1]) == (encoding in ("utf-8", "cp437"))


def test_many_streams_are_folded():
    lines = timeline_lines(chain_of([f"op{at}" for at in range(100)], streams=50), 80, "utf-8")
    assert len(lines) == MAX_ROWS + 2 and lines[-3].startswith("streams 17-49 |") and lines[-3].endswith("66%")


def test_no_line_is_wider_than_asked():
    for playback in random_playbacks(60):
        assert max(map(cell_len, timeline_lines(playback, 40, "utf-8"))) <= 40


def test_check_draws_a_valid_plan_on_request_and_keeps_json_clean(cli):
    playback = two_devices()
    for item, path in (playback.graph, "g.json"), (playback.hardware, "h.json"), (playback.plan, "p.json"):
        save(item, path)
    words = "check", "g.json", "p.json", "--hardware", "h.json"
    assert "link 0 to 1" in cli(*words, "--timeline").stdout and "link 0 to 1" not in cli(*words).stdout
    both = cli(*words, "--timeline", "--json")
    assert json.loads(both.stdout)["makespan_us"] == 0.4 and "link 0 to 1" in both.stderr
    save(Plan([]), "p.json")
    invalid = cli(*words, "--timeline")
    assert invalid.exit_code == 1 and invalid.stdout.startswith("Not valid")
