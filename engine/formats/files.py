"""Reading whole files. Every failure is an InputError that names the file."""

from streamplan.formats.content import read_bytes
from streamplan.formats.json_text import dump_json, parse_json

__all__ = ["dump_json", "parse_json", "read_bytes"]
