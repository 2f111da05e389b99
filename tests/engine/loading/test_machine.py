"""`hardware --detect` and `--matrix` build a machine from what nvidia-smi and npu-smi print."""

import json
import sys
from pathlib import Path

import pytest

import streamplan as sp

LEGEND = "\nLegend:\n\n  X    = Self\n  NV#  = A set of # NVLinks\n\nNIC Legend:\n\n  NIC0: mlx5_0\n"


def topology(count, kind, label="GPU", cards=0, first=0):
    names = [f"{label}{first + at}" for at in range(count)] + [f"NIC{at}" for at in range(cards)]
    lines = ["\t\x1b[4m" + "\t".join(names) + "\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m"]
    for a, name in enumerate(names):
        cells = [" X " if a == b else kind(a, b) if max(a, b) < count else "PXB" for b in range(len(names))]
        lines.append("\t".join([name, *cells, *(["0-47,96-143", "0", "", "N/A"] if a < count else [])]))
    return "\n".join(lines) + "\n" + LEGEND


def pcie(a, b):
    return "PIX" if a // 2 == b // 2 else "NODE" if a // 4 == b // 4 else "SYS"


SWITCHED = topology(8, lambda a, b: "NV18", cards=2)
STATUS = "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-1)\n" + "".join(f"\t Link {at}: 26.562 GB/s\n" for at in range(18))


def read(cli, text, *options):
    Path("topo.txt").write_text(text)
    result = cli("hardware", *options, "--matrix", "topo.txt", "-o", "h.json")
    assert result.exit_code == 0, result.stderr
    return sp.load_hardware("h.json")


def route(hardware, a, b):
    gates = dict.fromkeys((gate.channel, gate.bandwidth_gb_s) for gate in hardware.gates_between(a, b))
    return hardware.link_between(a, b).bandwidth_gb_s, dict(list(gates))


@pytest.mark.parametrize(
    "text",
    [
        SWITCHED,
        STATUS + "$ nvidia-smi topo -m\n" + SWITCHED,
        SWITCHED.expandtabs().replace("\x1b", "").replace("\n", "\r\n"),
        SWITCHED.replace("\x1b", "^[").replace("\t", " "),
        SWITCHED.replace("\t", ";"),
        SWITCHED + topology(8, lambda a, b: "OK"),
    ],
    ids=["plain", "with status", "pasted", "spaces", "semicolons", "with the table of peer access"],
)
def test_an_nvswitch_server_reads_like_its_preset(cli, text):
    built, like = read(cli, text), sp.load_hardware("cuda-h100-x8")
    assert (built.device_count, built.resources, built.link, built.links) == (8, like.resources, like.link, {})
    assert built.channels == like.channels


def test_a_mesh_of_nvlinks_has_a_port_for_all_of_them(cli):
    assert route(read(cli, topology(4, lambda a, b: "NV4")), 0, 3) == (75, {"port": 225})


def test_a_pcie_server_shares_slots_switches_and_the_link_between_sockets(cli):
    built = read(cli, topology(8, pcie))
    assert route(built, 0, 1) == (24, {"PCIe slot": 24})
    assert route(built, 0, 2) == (24, {"PCIe slot": 24, "PCIe switch": 24})
    assert route(built, 0, 4) == (12, {"PCIe slot": 24, "PCIe switch": 24, "link between sockets": 12})


def test_bridged_pairs_keep_off_pcie(cli):
    built = read(cli, topology(4, lambda a, b: "NV12" if a // 2 == b // 2 else "PHB"))
    assert (route(built, 2, 3), route(built, 1, 2)) == ((225, {"port": 225}), (24, {"PCIe slot": 24}))


def test_ascend_servers_read_like_their_presets(cli):
    a2 = read(cli, topology(8, lambda a, b: "HCCS", "NPU") + "| 0     910B3      | OK  | 97.6 |\n")
    assert (a2.resources["aic"], route(a2, 0, 7)) == (20, route(sp.load_hardware("ascend-910b-x8"), 0, 7))
    a3 = read(cli, topology(4, lambda a, b: "SIO" if a // 2 == b // 2 else "HCCS_SW", "Phy-ID", first=12))
    like = sp.load_hardware("ascend-910-9392-x16")
    assert [route(a3, 0, to) for to in (1, 2, 3)] == [route(like, 0, to) for to in (1, 2, 3)]


def test_a_named_base_wins_over_the_guess(cli):
    assert read(cli, SWITCHED, "cuda-a100").resources["sm"] == 108


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n".join(SWITCHED.splitlines()[:5]), "no row for GPU4"),
        (SWITCHED + SWITCHED, "GPU0 has a second row"),
        (SWITCHED.replace("GPU1\tNV18\t X \tNV18", "GPU1\tNV18\t X \tFOO"), 'line 3: "FOO" is no kind of link'),
        (SWITCHED.replace("GPU1\tNV18\t X ", "GPU1\t X \tNV18"), "line 3: X must mark GPU1"),
    ],
    ids=["cut short", "two machines", "unknown kind", "shifted"],
)
def test_a_damaged_topology_is_refused(cli, text, message):
    Path("topo.txt").write_text(text)
    result = cli("hardware", "--matrix", "topo.txt")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make the PATH a folder of stand-ins, each with an answer for some first arguments."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def write(tool, answers):
        code = f"import sys\nprint({answers!r}.get(' '.join(sys.argv[1:]).split('=')[0]) or sys.exit('No driver'))"
        (folder / tool).write_text(f"#!{sys.executable} -S\n{code}\n")
        (folder / tool).chmod(0o755)

    return write


def test_detect_reads_the_chip_its_memory_and_its_pcie(cli, install):
    install("nvidia-smi", {"topo -m": topology(2, pcie), "--query-gpu": "0, NVIDIA A100-SXM4-40GB, 40960 MiB, 3, 16"})
    built = json.loads(cli("hardware", "--detect", "--json").stdout)
    assert (built["device_count"], built["memory_bytes"], built["link"]["bandwidth_gb_s"]) == (2, 40 * 2**30, 12)


def test_detect_tries_each_tool_and_says_why_none_worked(cli, install):
    assert "neither nvidia-smi nor npu-smi" in cli("hardware", "--detect").stderr
    install("nvidia-smi", {})
    result = cli("hardware", "--detect")
    assert (result.exit_code, "No driver" in result.stderr) == (2, True)
    install("npu-smi", {"info -t topo": topology(1, pcie, "NPU"), "info": "| 0   310P3   | OK |"})
    built = json.loads(cli("hardware", "--detect", "--json").stdout)
    assert (built["device_count"], built["resources"]["aic"]) == (1, 8)
