"""Names the binary files that are given by mistake where text is wanted."""

import re

from streamplan.models.errors import InputError

_EXPORT = "export the model as .onnx or .pt2"
_SIGNATURES = (
    (rb"....ORTM", "an ORT-format model; give the .onnx that it was made from"),
    (rb"IMOD[\0-\x08]|IMOD.\x01", "a compiled Ascend model (.om); give the .onnx, or GE's dump of the graph"),
    (rb"....ET[0-9]{2}.{0,8}\0", "an ExecuTorch program; give the .pt2 that it was made from"),
    (rb"....TFL3", f"a TensorFlow Lite model; {_EXPORT}"),
    (rb"[fp]trt.{0,3}\0", "a TensorRT engine; give the .onnx that it was built from"),
    (rb'....\0{4}\{"|GGUF.\0', f"a file of weights, with no graph; {_EXPORT}"),
    (rb"\x89HDF", f"an HDF5 file; {_EXPORT}"),
    (rb"\x80[\x02-\x05]", f"a Python pickle; {_EXPORT}"),
    (rb"SQLite format 3\0", "an SQLite database; if it is a profile, give it with --profile or to inspect, unpacked"),
    (rb"NVIDIA Tegra Profiler Report", "an Nsight Systems report; give a trace of torch.profiler"),
    (rb"PK\x03\x04|\xd0\xcf\x11\xe0", "a workbook or an archive; save the table as CSV"),
    (rb"PAR1\x15", "a Parquet table; save it as CSV"),
    (
        rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]",
        "packed, and not by gzip alone; unpack it",
    ),
    (rb"%PDF-|\x89PNG|\xff\xd8\xff", "a picture or a PDF; give the file that it was made from"),
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


def refuse_binary(data: bytes, head: str, where: object) -> None:
    """Raise InputError unless the file that starts with `data`, which decodes as `head`, is text."""
    for signature, kind in _SIGNATURES:
        if re.match(signature, data, re.DOTALL):
            raise InputError(f"{where}: this is {kind}")
    start = head.rstrip("\0")[:1024]
    if (
        "\0" in start
        or len(_CONTROL.findall(start)) > 2 + len(start) // 50
        or (b"\0" in data[:4] and "\ufffd" in start[:8])
    ):
        raise InputError(f"{where}: this is a binary file, where UTF-8 or other text is wanted; check the path")
