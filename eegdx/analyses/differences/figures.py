"""The spectra, the map of t and the scalp maps of one test."""

import numpy as np
import pandas as pd

from eegdx.analyses.differences.results import Cluster, Tested
from eegdx.core.figures import DIVERGING, Axes, class_colour, draw_spectrum, new_figure, wrapped
from eegdx.core.findings import Plot
from eegdx.core.scalp_map import ScalpMap
from eegdx.core.small_cells import are_few
from eegdx.core.words import p_text
from eegdx.data.dataset import Dataset
from eegdx.results.cohort import label_groups

_MOST_MAPS = 6
_MOST_CHANNEL_NAMES = 32


def plots(tested: Tested, data: Dataset, title: str, suffix: str) -> list[Plot]:
    significant = [cluster for cluster in tested.clusters if cluster.is_significant]
    drawn = [_overview(tested, significant, data, title, suffix)]
    if significant:
        drawn.append(_scalp_maps(tested, significant[:_MOST_MAPS], data, title, suffix))
    return drawn


def _overview(tested: Tested, significant: list[Cluster], data: Dataset, title: str, suffix: str) -> Plot:
    figure, (left, right) = new_figure(2, size=(4.4, 3.6))
    names, _ = label_groups(data.labels, data.target)
    spectra = _mean_spectra(tested, data)
    for line, (name, rows) in enumerate(spectra.groupby("group", sort=False)):
        draw_spectrum(left, rows, class_colour(name, names), line, wrapped(name, 28))
    for cluster in significant:
        left.axvspan(*tested.edges(cluster), ymax=0.03, color="0.3", linewidth=0)
    if len(spectra):
        left.legend(frameon=False, fontsize=8)
    _draw_t(right, tested, significant, data)
    caption = (
        f"{title}. Left: the mean spectrum over all channels, with one standard deviation, before any adjustment; "
        "bars mark the clusters' bands. Right: the adjusted t at each point, with a dot where it is in such a cluster."
    )
    return Plot(f"spectra{suffix}", caption, figure, spectra)


def _mean_spectra(tested: Tested, data: Dataset) -> pd.DataFrame:
    rows, frequencies = tested.contrast.rows, tested.spectra.steps.mean(axis=1)
    names, numbers = label_groups(data.labels, data.target)
    values = pd.DataFrame(tested.spectra.of(rows).mean(axis=2), rows)
    tables = []
    for number, members in values.groupby(pd.Series(numbers, data.labels.index)[rows]):
        if not are_few(data.grouping.people(members.index)):
            summary = {"frequency": frequencies, "mean": members.mean(), "sd": members.std()}
            tables.append(pd.DataFrame({"group": names[int(number)], **summary}))
    return pd.concat(tables) if tables else pd.DataFrame(columns=["group", "frequency", "mean", "sd"])


def _draw_t(ax: Axes, tested: Tested, significant: list[Cluster], data: Dataset) -> None:
    steps, signal = tested.spectra.steps, data.signal
    front_to_back = np.argsort([-y for _, y, _ in signal.positions], kind="stable")
    limit = max(np.abs(tested.t).max(), 3)
    extent = (steps.min(), steps.max(), signal.n_chans - 0.5, -0.5)
    image = ax.imshow(
        tested.t.T[front_to_back],
        DIVERGING,
        vmin=-limit,
        vmax=limit,
        extent=extent,
        aspect="auto",
        interpolation="nearest",
    )
    for cluster in significant:
        places, step_numbers = np.nonzero(cluster.points.T[front_to_back])
        size = 1.5 if signal.n_chans <= _MOST_CHANNEL_NAMES else 0.5
        ax.plot(steps.mean(axis=1)[step_numbers], places, "ko", markersize=size, markeredgewidth=0)
    named = np.arange(0, signal.n_chans, -(-signal.n_chans // _MOST_CHANNEL_NAMES))
    ax.set_yticks(named, np.array(signal.ch_names)[front_to_back][named], fontsize=7)
    ax.set(xlabel="Frequency (Hz)", ylabel="Channels, from front to back")
    ax.figure.colorbar(image, ax=ax, label="t")


def _scalp_maps(tested: Tested, clusters: list[Cluster], data: Dataset, title: str, suffix: str) -> Plot:
    figure, axes = new_figure(len(clusters), size=(3.0, 2.7))
    scalp, values = ScalpMap(data.signal.positions), tested.spectra.of(tested.contrast.rows)
    unit = f"dB for each unit of {data.target.spoken}" if data.target.is_regression else "dB"
    tables = []
    for number, (ax, cluster) in enumerate(zip(axes, clusters, strict=True), start=1):
        difference = tested.contrast.slope(values[:, cluster.points.any(axis=1)].mean(axis=1))
        members, limit = cluster.points.any(axis=0), np.abs(difference).max()
        ax.set(xlim=(-1.05, 1.05), ylim=(1.05, -1.2))
        ax.set_axis_off()
        image = scalp.draw(ax, difference, (0, 0), 1, cmap=DIVERGING, vmin=-limit, vmax=limit)
        size = 4.5 if data.signal.n_chans <= _MOST_CHANNEL_NAMES else 2.5
        ax.plot(scalp.points[members, 0], -scalp.points[members, 1], "o", mfc="white", mec="black", markersize=size)
        figure.colorbar(image, ax=ax, shrink=0.7, label=wrapped(unit, 24))
        low, high = tested.edges(cluster)
        ax.set_title(f"Cluster {number}: {low:g} to {high:g} Hz\n{p_text(cluster.p_value)}", size=10)
        by_channel = {"channel": data.signal.ch_names, "difference_db": difference, "in_cluster": members}
        tables.append(pd.DataFrame({"cluster": number, **by_channel}))
    caption = f"{title}. The adjusted difference in each cluster's band. White rings mark the cluster's channels."
    return Plot(f"scalp_maps{suffix}", caption, figure, pd.concat(tables))
