import io
import shutil
import subprocess
import warnings
from xml.etree import ElementTree

import matplotlib
import pytest
from hand_plans import graph, op, plan
from matplotlib.image import imread
from playbacks import AWKWARD, CHIP, chain_of, random_playbacks, two_devices

from streamplan.analysis.playback import Playback
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.reporting.drawing import FILLS, folded
from streamplan.reporting.pictures import fonts, picture
from streamplan.reporting.pictures.layout import PictureLayout

SVG = "{http://www.w3.org/2000/svg}"


def parsed(**playbacks):
    return ElementTree.fromstring(picture(playbacks, "svg"))


def texts(root):
    return [element.text for element in root.iter(f"{SVG}text")]


def covers(root):
    return [(rect[0].text, rect) for rect in root.iter(f"{SVG}rect") if len(rect)]


def test_the_svg_has_the_makespan_the_lanes_the_pools_and_the_arrows():
    root = parsed(mine=two_devices())
    assert "mine: 0.4 us simulated; 2 devices, 3 streams, 1 event, 1 transfer" in texts(root)
    assert {*"abcd", "20 B", "device 0, stream 1", "link 0 to 1", "device 1, pools"} <= set(texts(root))
    assert {"events", "critical-transfers", "critical-path", "capacity"} <= {item.get("id") for item in root.iter()}
    tips = [tip for tip, _ in covers(root)]
    assert "c\ndevice 0, stream 1: 0.105 us to 0.135 us, simulated" in tips
    assert [tip[0] for tip in tips if "critical" in tip] == list("abtd")


def test_each_tooltip_lies_over_its_bar():
    playbacks = {"mine": two_devices()}
    pixels = imread(io.BytesIO(picture(playbacks, "png")))
    for (_, rect), fill in zip(covers(parsed(**playbacks))[:3], (FILLS[0], FILLS[0], FILLS[1]), strict=True):
        x, y, width, height = (2 * float(rect.get(name)) for name in ("x", "y", "width", "height"))
        for row, column in (y + 3, x + 3), (y + height - 3, x + width - 3):
            assert matplotlib.colors.to_hex(pixels[int(row), int(column)]) == fill


def test_several_plans_share_one_axis():
    root = parsed(slow=chain_of(["a"], duration_ns=4000), fast=chain_of(["a"], duration_ns=1000))
    slow, fast = (rect for _, rect in covers(root))
    assert slow.get("x") == fast.get("x") and float(slow.get("width")) == 4 * float(fast.get("width"))


def test_pool_use_is_a_share_of_capacity():
    layout = PictureLayout(400)
    layout.add("", two_devices(), 1)
    assert layout.strips[0].shares == {"aic": [(0, 1), (100, 0.5), (105, 0.75), (135, 0.5), (200, 0)]}


@pytest.mark.parametrize("name", [*AWKWARD, "bell\x07\x00\ufffe\ud800"])
def test_names_stay_text(name):
    root = parsed(**{name: chain_of([name])})
    expected = name.replace("\n", "\\n") if "bell" not in name else "bell\\x07\\x00\\ufffe\\ud800"
    assert expected in texts(root) and covers(root)[0][0].startswith(expected + "\n")
    assert not [item.tag for item in root.iter() if item.tag.endswith(("script", "img", "}b"))]


@pytest.mark.parametrize("kind", ["svg", "png"])
def test_the_bytes_repeat_whatever_the_users_settings_and_leave_them_alone(kind):
    first = picture({"p": two_devices()}, kind)
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "font.size": 30}):
        before = dict(matplotlib.rcParams.items())
        assert picture({"p": two_devices()}, kind) == first
        assert dict(matplotlib.rcParams.items()) == before


needs_chinese_font = pytest.mark.skipif(
    not (shutil.which("fc-list") and subprocess.run(["fc-list", ":lang=zh"], capture_output=True).stdout),
    reason="needs a Chinese font",
)


@needs_chinese_font
def test_chinese_names_render_as_their_own_glyphs():
    with warnings.catch_warnings(action="error"):
        assert picture({"p": chain_of(["查询"])}, "png") != picture({"p": chain_of(["注意"])}, "png")


@needs_chinese_font
def test_a_font_that_was_installed_after_matplotlib_listed_its_fonts_is_found(monkeypatch):
    manager = matplotlib.font_manager.fontManager
    monkeypatch.setattr(manager, "ttflist", [font for font in manager.ttflist if font.name == fonts.FAMILY])
    with warnings.catch_warnings(action="error"):
        assert len(fonts.families_for(["查询"])) > 1


def test_without_a_chinese_font_the_png_warns_once_and_the_svg_not_at_all(monkeypatch):
    monkeypatch.setattr(fonts, "FALLBACKS", ())
    with pytest.warns(StreamplanWarning, match="fonts-noto-cjk") as notes:
        for kind in "png", "svg":
            picture({"p": chain_of(["查询", "注意"])}, kind)
    assert len(notes) == 1


def test_twenty_thousand_ops_are_small_and_all_accounted_for():
    data = picture({"p": chain_of([f"op{at}" for at in range(20_000)], streams=4)}, "svg")
    root = ElementTree.fromstring(data)
    assert len(data) < 1_000_000 and any("19,999 arrows left out" in text for text in texts(root))
    assert sum(1 if tip.startswith("op") else int(tip.split()[0]) for tip, _ in covers(root)) == 20_000


def test_plans_with_no_time_no_ops_or_random_shapes_draw():
    bare = [Playback(graph([op("a", 0)]), CHIP, plan("a")), Playback(graph([]), CHIP, plan(""))]
    for playback in *bare, *random_playbacks(12):
        assert len(covers(parsed(p=playback))) == len(playback.timeline.start_ns)


def test_folding_keeps_every_task_within_the_rows_allowed():
    for playback in random_playbacks(60):
        for most in 2, 3, 5, 8:
            rows = folded(playback, most)
            assert len(rows) <= most
            assert sorted(task for row in rows for task in row.tasks) == list(range(len(playback.timeline.start_ns)))


def test_no_plan_or_another_kind_is_bad_input():
    with pytest.raises(InputError, match="no plan"):
        picture({}, "svg")
    with pytest.raises(InputError, match="svg or png"):
        picture({"p": two_devices()}, "gif")
