"""A figure as the files that are saved of it: SVG for the report, and PDF for a journal."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from eegdx.core.progress import log

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

ONE_COLUMN, TWO_COLUMNS = 89 / 25.4, 183 / 25.4
"""Usual widths of a journal's figures, in inches."""
SMALLEST_POINTS = 5.0
_WIDEST_FOR_ONE_COLUMN = 5.0
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "eegdx", "pdf.fonttype": 42}
"""In both formats, text stays text."""


def finished(figure: "Figure", simulated: bool) -> "Figure":
    """With users' dollar signs kept from being formulas, fonts for their scripts, and a stamp on simulated results."""
    from matplotlib.text import Text

    for ax in figure.axes:
        ax.get_xticklabels(), ax.get_yticklabels()  # Tick labels get their text only when asked for.
    for text in figure.findobj(Text):
        if "$" in text.get_text() and "\\mathdefault" not in text.get_text():
            text.set_parse_math(False)
        letters = (letter for letter in text.get_text() if not letter.isascii() and letter.isprintable())
        if fonts := sorted(set(filter(None, map(_fallback_font, letters)))):
            text.set_fontfamily([*text.get_fontfamily(), *fonts])
    if simulated:
        figure.text(1, 0, "Simulated data", ha="right", va="top", size=8, color="0.35")
    return figure


@cache
def _fallback_font(letter: str) -> str | None:
    """An installed font for a letter that the usual one lacks, such as a Chinese one."""
    from matplotlib import font_manager

    def has_letter(path: str) -> bool:
        with suppress(OSError, RuntimeError):  # The list of fonts is cached, and one may have gone since.
            return bool(font_manager.get_font(path).get_char_index(ord(letter)))
        return False

    if has_letter(font_manager.findfont(font_manager.FontProperties())):
        return None
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        # Last Resort has a box for every letter.
        if font.style == "normal" and "Last Resort" not in font.name and has_letter(font.fname):
            return font.name
    log.warning("No installed font has the letter %s, so the figures' PDF files show a box in its place.", letter)
    return None


def svg_and_pdf(figure: "Figure") -> tuple[str, bytes]:
    import matplotlib

    width = ONE_COLUMN if figure.get_figwidth() <= _WIDEST_FOR_ONE_COLUMN else TWO_COLUMNS
    _enlarge_small_text(figure, SMALLEST_POINTS * (figure.get_figwidth() + 0.2) / width)
    svg, pdf = io.StringIO(), io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # `finished` has said so once.
        shared: dict[str, Any] = {"bbox_inches": _laid_out(figure), "facecolor": "white"}
        figure.savefig(svg, format="svg", metadata={"Date": None}, **shared)
        with _without_layout_tables():
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None}, **shared)
    text = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "", svg.getvalue())  # XML cannot hold control characters.
    return text, _scaled(pdf, width)


@contextmanager
def _without_layout_tables() -> Iterator[None]:
    """Most of a PDF's time goes on subsetting the font's rules for placing letters, which a PDF never uses."""
    from fontTools import subset

    usual = subset.Options

    class Options(usual):  # type: ignore[misc,valid-type]
        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            self.drop_tables += ["GDEF", "GPOS", "GSUB", "MATH", "kern"]

    subset.Options = Options  # Matplotlib has no setting for this.
    try:
        yield
    finally:
        subset.Options = usual


def _enlarge_small_text(figure: "Figure", points: float) -> None:
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        text.set_fontsize(max(float(text.get_fontsize()), points))


def _laid_out(figure: "Figure") -> "Bbox":
    """Lays the figure out once for both files, since that takes longer than drawing, and returns what it covers."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    return figure.get_tightbbox().padded(0.1)


def _scaled(pdf: io.BytesIO, inches: float) -> bytes:
    from pypdf import PdfWriter

    writer, scaled = PdfWriter(clone_from=pdf), io.BytesIO()
    [page] = writer.pages
    page.scale_by(72 * inches / float(page.mediabox.width))
    page.compress_content_streams()
    writer.write(scaled)
    return scaled.getvalue()
