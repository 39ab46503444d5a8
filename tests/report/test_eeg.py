"""Spectra and scalp maps, against a planted rhythm and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scipy.signal import periodogram

from eegdx.assessment.description import description_of
from eegdx.core.figures import blank_figure
from eegdx.core.findings import Plot
from eegdx.core.scalp_map import ScalpMap
from eegdx.report.sections.eeg import eeg_section
from tests.datasets import NINETEEN, make_dataset, make_signal
from tests.report.test_people import recordings

SIGNAL = make_signal(NINETEEN, conditions=("eyes_closed", "eyes_open"))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("cache"), 12, effect=2.0, signal=SIGNAL, planted=("O1",))


def section(data):
    return eeg_section(recordings(("a", "control", None)), description_of(data, (), {}), data.target, data.signal)


def test_spectra_and_band_power_equal_scipys(data):
    found = description_of(data, (), {})
    epochs = np.array([data.recordings[subject][1].epochs() for subject in data.labels.index[data.labels == 1]])
    frequencies, density = periodogram(epochs, SIGNAL.sfreq, np.hanning(SIGNAL.n_times), detrend=False)
    density, chosen = np.median(density, axis=1), "condition == 'eyes_open' and group == 'patient'"
    alpha = 10 * np.log10(density[..., (frequencies >= 8) & (frequencies < 13)].sum(axis=2) * frequencies[1])
    maps = found.band_power.query(f"{chosen} and band == 'alpha (8–13 Hz)'")
    assert maps["mean"].tolist() == pytest.approx(alpha.mean(axis=0), abs=0.01)
    assert maps.set_index("channel")["mean"]["O1"] == pytest.approx(10 * np.log10(20**2 / 2), abs=0.5)
    at_10 = 10 * np.log10(density[..., (frequencies >= 10) & (frequencies < 11)].mean(axis=2)).mean(axis=1)
    row = found.spectra.query(f"{chosen} and frequency == 10.25").iloc[0]
    assert [row["mean"], row.sd] == pytest.approx([at_10.mean(), at_10.std(ddof=1)], abs=0.01)


def test_the_difference_shows_the_planted_rhythm_at_the_back_on_the_left(data):
    plots = {block.name: block for block in section(data).blocks if isinstance(block, Plot)}
    assert list(plots) == ["spectra", "band_power_eyes_closed", "band_power_eyes_open"]
    images = [image.get_array() for image in plots["band_power_eyes_open"].figure.axes[0].images]
    differences = [image for image in images if image.shape == (64, 64)][-5:]
    assert np.argmax([image.max() for image in differences]) == 2
    row, column = np.unravel_index(differences[2].argmax(), (64, 64))
    assert row > 54 and 16 < column < 30 and differences[2].max() > 8


def test_a_map_is_drawn_with_each_value_under_its_electrode():
    scalp, values = ScalpMap(SIGNAL.positions), np.array([name in ("Fp1", "T8") for name in NINETEEN], float)
    figure, ax = blank_figure(2, 2)
    scalp.draw(ax, values, (1, 1), 1, cmap="gray", vmin=0, vmax=1)
    for line in ax.lines:
        line.set_visible(False)
    (canvas := FigureCanvasAgg(figure)).draw()
    pixels = np.asarray(canvas.buffer_rgba())[..., 0] / colormaps["gray"].N
    columns, rows = (100 * (1 + scalp.points * [1, -1])).round().astype(int).T
    assert pixels[rows, columns] == pytest.approx(values, abs=0.12)
    fp1, t8, cz = (scalp.points[NINETEEN.index(name)] for name in ("Fp1", "T8", "Cz"))
    assert fp1[0] < 0 and fp1[1] > 0.7 and t8[0] > 0.8 and np.hypot(*cz) < 0.1


@pytest.mark.parametrize("channels", [[0], [0, 1], [0, 0, 1]])
def test_a_headband_colours_only_the_forehead(channels):
    image = ScalpMap(np.array(SIGNAL.positions)[channels]).image(np.ones(len(channels)))
    assert np.isnan(image[32:]).all() and np.nanmin(image) == pytest.approx(np.nanmax(image))


def test_a_class_of_a_few_people_has_no_spectrum(data):
    found = section(replace(data, labels=data.labels.mask(np.arange(12) > 5, 0)))
    assert "They leave out patient" in found.blocks[0].text and set(found.blocks[1].data.group) == {"control"}
    assert not any(isinstance(block, Plot) for block in section(data.select(data.subjects[:6])).blocks)
