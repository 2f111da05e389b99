"""Chooses the fonts of a picture, and measures text."""

import contextlib
import unicodedata
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from matplotlib import font_manager, get_data_path
from matplotlib.ft2font import FT2Font

from streamplan.models.errors import StreamplanWarning, quote

FAMILY = "DejaVu Sans"
"""The font that comes with matplotlib."""
FALLBACKS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC", "Source Han Sans CN"),
    *("WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "Droid Sans Fallback", "Microsoft YaHei", "SimHei"),
    *("PingFang SC", "PingFang HK", "Hiragino Sans GB", "Arial Unicode MS"),
)
"""The usual Chinese fonts of Linux, Windows and macOS. matplotlib takes each character from the first that has it."""


def width_em(character: str) -> float:
    return _widths().get(character) or (1.0 if unicodedata.east_asian_width(character) in "WFA" else 0.8)


def families_for(texts: Iterable[str]) -> list[str]:
    """List the font families that a PNG of these texts needs. Warn of characters that none of them has."""
    families, missing = [FAMILY], _lacking(FAMILY, "".join(text for text in texts if not text.isascii()))
    if missing:
        families += _installed_fallbacks()
    for family in families[1:]:
        missing = _lacking(family, missing)
    if missing:
        warnings.warn(
            f"no usual font here has {quote(''.join(sorted(missing)[:8]))}, so the PNG shows boxes; write an SVG, "
            "or for Chinese install Noto Sans CJK (apt install fonts-noto-cjk)",
            StreamplanWarning,
            stacklevel=2,
        )
    return families


def _installed_fallbacks() -> list[str]:
    """List the `FALLBACKS` on this machine, with any that were installed after matplotlib cached its font list."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # A font may be damaged, or hold only bitmaps.
            manager.addfont(path)
    return [family for family in FALLBACKS if family in manager.get_font_names()]


def _lacking(family: str, characters: Iterable[str]) -> set[str]:
    font = FT2Font(font_manager.findfont(font_manager.FontProperties(family=[family])))
    return {character for character in set(characters) if not font.get_char_index(ord(character))}


@cache
def _widths() -> dict[str, float]:
    font = FT2Font(str(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")))
    font.set_size(1000, 72)
    return {chr(code): font.load_char(code).linearHoriAdvance / 65536 / 1000 for code in range(32, 127)}
