"""A bandwidth table reads the same however it is laid out and saved, or the message names the line."""

from pathlib import Path

import pytest

import streamplan as sp
from streamplan.formats.bandwidth_table import read_bandwidths

RIGHT = {(0, 1): 27.5, (1, 0): 27.5, (0, 2): 12, (2, 0): 12, (1, 2): 25, (2, 1): 25}
SQUARE = "GB/s,NPU0,NPU1,NPU2\nNPU0,X,27.5,12\nNPU1,27.5,X,25\nNPU2,12,25,X\n"


def rates(text, encoding="utf-8", unit=None):
    return {ends: pair.bandwidth_gb_s for ends, pair in read_bandwidths(text.encode(encoding), "t.csv", unit).items()}


@pytest.mark.parametrize(
    "text",
    [
        SQUARE,
        "Server 2\n" + SQUARE.replace("NPU2\n", "NPU2,Remarks\n").replace("12\n", "12,new cable\n"),
        SQUARE.replace(",", ";").replace(".", ",").replace("\n", "\r\n;;;\r\n"),
        SQUARE.replace(",", "\t").replace("X", "N/A"),
        SQUARE.replace(",", "  ").replace("NPU", "GPU ").replace(".", ","),
        "Server 2, run 3\n" + SQUARE,
        "GB/s\nNPU2,NPU0,NPU1\n# measured twice\nX,12,25\n12,X,27.5\n25,27.5,X\n",
        SQUARE.replace("NPU", "").replace("X", "900"),
        "Run 3, in GB/s\n\n,27.5,12\n27.5,,25\n12,25,\n",
        "Gb/s\nNPU0,-\nNPU1,220,-\nNPU2,96,200,-\n",
        "MB/s,NPU0,NPU1,NPU2\nNPU0,,27500,12000\nNPU1,,,25000\nNPU2,,,\n",
        "GB/s\n NPU0 NPU1 NPU2\nNPU0  27.5 12\nNPU1 27.5  25\nNPU2 12 25\n",
        "X 27.5 GB/s 96 Gb/s\nX 25000 MB/s\nX\n",
        "src,dst,bandwidth_gb_s\n0,1,27.5\nNPU2,NPU0,12\n1,2,25\n1,1,900\n",
    ],
)
@pytest.mark.filterwarnings("error")
def test_every_layout_gives_the_same_links(text):
    assert rates(text) == RIGHT


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_the_encoding_does_not_matter(encoding):
    assert rates("\u5e26\u5bbd\u6d4b\u8bd5\n" + SQUARE, encoding) == RIGHT


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MB/s\nX;1,250\n1,250;X", "line 2: .*thousands"),
        (SQUARE.replace("GB/s", "gb/s"), "line 1: .*bits or bytes"),
        (SQUARE.replace("X,25", "X,"), "line 3: .*from device 1 to 2"),
        (SQUARE.replace("12,25", "12,-25"), "line 4: .*not a number"),
        ("NPU1,NPU0,GB/s\n5,9,NPU0\n9,6,NPU1", "line 2: .*first column"),
        (SQUARE.replace("NPU1,27", "spare,27"), "line 3: .*nor a device"),
        (SQUARE + SQUARE, "line 5: .*keep one table"),
        ("5\n6,7\n", "line 1: .*diagonal"),
        ("from,to,bw GB/s\n0,1,5\n0,1,6", "line 3: line 2"),
        ("from,to,bw GB/s,latency\n0,1,5,2", "line 2: .*unit of time"),
        ("from,to,bw GB/s\n0,1,5\n1,2,6", "between devices 0 and 2"),
    ],
)
def test_an_unclear_table_is_refused(text, message):
    with pytest.raises(sp.InputError, match=message):
        rates(text)


def test_a_missing_unit_is_never_silent():
    with pytest.warns(sp.StreamplanWarning, match="--unit"):
        assert rates("X,8\n4,X") == {(0, 1): 8, (1, 0): 4}
    assert rates("X,8\n4,X", unit="Gb/s") == {(0, 1): 1, (1, 0): 0.5}


def test_the_command_builds_hardware_from_a_table(cli):
    Path("t.csv").write_text("from,to,bandwidth (GB/s),latency_us\n0,1,20,2\n1,0,10,3\n")
    assert cli("hardware", "--matrix", "t.csv", "--memory", "8GiB", "-o", "h.json").exit_code == 0
    built = sp.load_hardware("h.json")
    assert (built.device_count, built.memory_bytes, built.link_between(1, 0)) == (2, 2**33, sp.Link(10, 3000))
    assert built.sources["links.bandwidth_gb_s"].kind == built.sources["links.latency_us"].kind == "measured"
    assert "memory_bytes" not in built.sources
    assert cli("hardware", "h.json", "--device-count", 3).exit_code == 2


def test_two_servers_print_as_two_rows_of_links(cli):
    rows = [line.split() for line in cli("hardware", "ascend-910b-2x8").stdout.splitlines() if line.startswith("from")]
    assert rows == [
        ["from", "0-7", "19.6", "(0.5)", "17.5", "(1.5)"],
        ["from", "8-15", "17.5", "(1.5)", "19.6", "(0.5)"],
    ]


CASES = Path(__file__).parents[2] / "cases"


def matrix(title, forth, back=None, corner=""):
    """A table of two devices as NVIDIA's tools print it. `forth` is in row 0."""
    return f"{title}\n {corner}     0      1\n 0    N/A  {forth:.2f}\n 1  {back or forth:.2f}    N/A\n"


@pytest.mark.parametrize("case", ["matrix-bidirectional", "matrix-whole-output"])
def test_the_cuda_samples_output_gives_200_each_way(cli, case):
    assert cli("hardware", "cuda-a100", "--matrix", CASES / case / "t.txt", "-o", "h.json").exit_code == 0
    assert [link.bandwidth_gb_s for link in sp.load_hardware("h.json").links.values()] == [200] * 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ((CASES / "matrix-latency/t.txt").read_text(), "line 2: .* holds latencies"),
        ((CASES / "matrix-whole-output/topo.txt").read_text(), "line 2: it names the kinds of links"),
        ("     NPU0  NPU1  CPU Affinity\nNPU0  X  HCCS  144-167\nNPU1  HCCS  X  0-23\n", "kinds of links"),
        (matrix("Device to Device Latency SM GPU(row) <-> GPU(column) (ns)", 700), "holds latencies"),
        (matrix("P2P Connectivity Matrix", 1, corner="D\\D"), "holds connections"),
        (SQUARE.replace("GB/s", "us"), "holds latencies"),
        ("memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)\n  0  1\n0  26.1  25.9\n", "the host's links"),
        (matrix("Monday, GB/s", 5) + matrix("Tuesday, GB/s", 6), "line 6: .*line 2; keep one table"),
    ],
    ids=range(8),
)
def test_a_table_of_something_else_is_refused(text, message):
    with pytest.raises(sp.InputError, match=message):
        rates(text)


@pytest.mark.filterwarnings("ignore::streamplan.StreamplanWarning")
@pytest.mark.parametrize(
    ("title", "corner", "forth", "back"),
    [
        ("memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)", "", 40, 20),
        ("memcpy CE GPU(row) <- GPU(column) bandwidth (GB/s)", "", 20, 40),
        ("GPU(column) \u2192 GPU(row), GB/s", "", 20, 40),
        ("GPU(column) <- GPU(row), Gb/s", "", 5, 2.5),
        ("memcpy CE GPU(row) <-> GPU(column) Total bandwidth (GB/s)", "", 20, 10),
        ("Running bidirectional_read.\nmemcpy CE GPU(row) <-> GPU(column) Read1 bandwidth (GB/s)", "", 40, 20),
        ("Bidirectional copy peak bandwidth GB/s", "D/D", 20, 10),
        ("Bidirectional test, GB/s per direction", "", 40, 20),
        ("\u53cc\u5411\u5e26\u5bbd (GB/s)", "", 20, 10),
        ("Bandwidth and latency test\nGB/s", "src\\dst", 40, 20),
        ("Bandwidth between all GPUs (GB/s), size <= 1 GB", "", 40, 20),
        ("GB/s", "dst\\src", 20, 40),
        ("GB/s, rows are receivers", "", 20, 40),
        ("Bandwidth from row to column (GB/s)", "", 40, 20),
        ("Bandwidth from column to row (GB/s)", "", 20, 40),
        ("Bandwidth, source (row) to destination (column), GB/s", "", 40, 20),
    ],
)
def test_the_title_decides_the_direction_and_the_unit(title, corner, forth, back):
    assert rates(matrix(title, 40, 20, corner)) == {(0, 1): forth, (1, 0): back}


def test_a_long_table_may_add_both_directions():
    with pytest.warns(sp.StreamplanWarning, match="each direction gets half"):
        assert rates("from,to,bidirectional bandwidth (GB/s)\n0,1,50\n") == {(0, 1): 25, (1, 0): 25}


def test_a_bare_double_arrow_is_never_silent():
    with pytest.warns(sp.StreamplanWarning, match="read as that of one direction"):
        assert rates(matrix("memcpy CE GPU(row) <-> GPU(column) bandwidth (GB/s)", 40))[0, 1] == 40


def nvbandwidth(test, arrow, *figures, kind=""):
    title = f"Running {test}.\nmemcpy {test[-2:].upper()} GPU(row) {arrow} GPU(column) {kind}bandwidth (GB/s)"
    return f"{matrix(title, *figures)}\nSUM {test} 123.45\n\n"


WHOLE_OUTPUTS = {
    "p2pBandwidthLatencyTest": "[P2P (Peer-to-Peer) GPU Bandwidth Latency Test]\n"
    + "".join(f"Device: {at}, NVIDIA A100, pciBusID: 7, pciDeviceID: 0, pciDomainID:0\n" for at in (0, 1))
    + "Device=0 CAN Access Peer Device=1\nDevice=1 CAN Access Peer Device=0\n\n"
    + "Without peer access, Bandwidth (GB/s) is lower and Latency (us) varies.\n\n"
    + "P2P Connectivity Matrix\n     D\\D     0     1\n     0\t     1     1\n     1\t     1     1\n"
    + matrix("Unidirectional P2P=Disabled Bandwidth Matrix (GB/s)", 10, corner="D\\D")
    + matrix("Unidirectional P2P=Enabled Bandwidth (P2P Writes) Matrix (GB/s)", 270, 260, corner="D\\D")
    + matrix("Bidirectional P2P=Disabled Bandwidth Matrix (GB/s)", 15, corner="D\\D")
    + matrix("Bidirectional P2P=Enabled Bandwidth Matrix (GB/s)", 500, corner="D\\D")
    + matrix("P2P=Enabled Latency (P2P Writes) Matrix (us)", 2, corner="GPU")
    + matrix("", 3, corner="CPU")
    + "\nNOTE: Results may vary.\n",
    "nvbandwidth": "nvbandwidth Version: v0.7\nCUDA Runtime Version: 12040\nDriver Version: 550.54.15\n\n"
    + "Device 0: NVIDIA H100 80GB HBM3 (00000000:18:00)\nDevice 1: NVIDIA H100 80GB HBM3 (00000000:2a:00)\n\n"
    + "Running host_to_device_memcpy_ce.\nmemcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)\n"
    + "           0         1\n 0     55.20     55.31\n\nSUM host_to_device_memcpy_ce 110.51\n\n"
    + nvbandwidth("device_to_device_memcpy_read_ce", "->", 270, 260)
    + nvbandwidth("device_to_device_memcpy_write_ce", "<-", 261, 271)
    + nvbandwidth("device_to_device_bidirectional_memcpy_read_ce", "<->", 250, kind="Read1 ")
    + nvbandwidth("device_to_device_bidirectional_memcpy_read_ce", "<->", 500, kind="Total ")
    + nvbandwidth("device_to_device_memcpy_read_sm", "->", 240)
    + "Running all_to_one_write_ce.\nmemcpy CE All Gpus -> GPU(column) total bandwidth (GB/s)\n"
    + "   0   1\n 0  300.1  300.2\n"
    + matrix("Device to Device Latency SM GPU(row) <-> GPU(column) (ns)", 700),
}


@pytest.mark.parametrize("tool", WHOLE_OUTPUTS)
def test_a_tools_whole_output_gives_its_direct_one_way_table(tool):
    with pytest.warns(sp.StreamplanWarning, match=r"tables of bandwidths; that at line \d+ is read") as caught:
        assert rates(WHOLE_OUTPUTS[tool]) == {(0, 1): 270, (1, 0): 260}
    assert len(caught) == 1
