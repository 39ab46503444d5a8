import io

import numpy as np
import pytest
from pypdf import PdfReader

from benchmarks.validity.coverage import Design
from benchmarks.validity.roc_band import coverage
from eegdx.core.figures import new_figure
from eegdx.report.pictures import finished, svg_and_pdf


def drawn(panels):
    figure, axes = new_figure(panels)
    for ax in axes:
        ax.plot([0, 1], [0, 1])
        ax.set_xlabel("Депрессия ≥ $5 or $6 µV", size=7)
    return svg_and_pdf(finished(figure, simulated=True))


@pytest.mark.parametrize(("panels", "millimetres"), [(1, 89), (2, 183), (3, 183)])
def test_a_pdf_has_a_columns_width_and_legible_text_that_can_be_edited(panels, millimetres):
    [page] = PdfReader(io.BytesIO(drawn(panels)[1])).pages
    assert float(page.mediabox.width) / 72 * 25.4 == pytest.approx(millimetres)
    assert {font.get_object()["/Subtype"] for font in page["/Resources"]["/Font"].values()} == {"/Type0"}
    sizes = []

    def measure(text, matrix, text_matrix, font, size):
        if text.strip():
            sizes.append(size * np.hypot(*matrix[:2]))

    text = page.extract_text(visitor_text=measure)
    assert "Депрессия ≥ $5 or $6 µV" in text and "Simulated data" in text
    assert min(sizes) >= 4.99


@pytest.mark.filterwarnings("error")
def test_a_letter_that_the_usual_font_lacks_comes_from_another():
    """Matplotlib brings STIX, which has this one kana."""
    figure, [ax] = new_figure()
    ax.set(xlabel="a の b", ylabel="\U00020000")
    [page] = PdfReader(io.BytesIO(svg_and_pdf(finished(figure, simulated=False))[1])).pages
    fonts = [font.get_object()["/BaseFont"] for font in page["/Resources"]["/Font"].values()]
    assert "の" in page.extract_text() and len([font for font in fonts if "LastResort" not in font]) >= 2


def test_the_same_figure_gives_the_same_files():
    assert drawn(1) == drawn(1)


def test_the_roc_band_holds_the_true_curve():
    assert coverage(Design(60, 1.3), 30).mean() >= 0.92
