"""Each class's mean evoked responses."""

from collections.abc import Sequence

import pandas as pd

from eegdx.core.figures import CHANCE, LINES, class_colour, new_figure, wrapped
from eegdx.core.findings import Plot
from eegdx.core.words import capitalised


def waveforms_plot(waveforms: pd.DataFrame, groups: Sequence[str]) -> Plot:
    """A row of panels for each place on the scalp, and a column for each wave."""
    panels, n_waves = waveforms.groupby(["place", "wave"], sort=False), waveforms.wave.nunique()
    figure, axes = new_figure(panels.ngroups, columns=n_waves, size=(3.2, 2.3))
    low, high = (waveforms["mean"] - waveforms.se).min(), (waveforms["mean"] + waveforms.se).max()
    margin = 0.05 * (high - low) + 0.01
    for number, (ax, ((place, wave), rows)) in enumerate(zip(axes, panels, strict=True)):
        for group, curve in rows.groupby("group", sort=False):
            colour, line = class_colour(group, groups), LINES[groups.index(str(group)) % len(LINES)]
            label = f"{wrapped(group, 30)} (n = {curve.subjects.iloc[0]})"
            ax.plot(curve.ms, curve["mean"], line, color=colour, label=label)
            ax.fill_between(curve.ms, curve["mean"] - curve.se, curve["mean"] + curve.se, color=colour, alpha=0.2, lw=0)
        ax.axhline(0, **CHANCE)
        ax.axvline(0, **CHANCE)
        ax.set(xlim=(rows.ms.min(), rows.ms.max()), ylim=(low - margin, high + margin))
        if number < n_waves:
            ax.set_title(wrapped(capitalised(str(wave)), 30))
        if number % n_waves == 0:
            ax.set_ylabel(f"{capitalised(str(place))} (µV)")
        if number >= len(axes) - n_waves:
            ax.set_xlabel("Time from the event (ms)")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=n_waves, frameon=False)
    caption = (
        "Mean evoked responses, with one standard error between subjects. Positive is up. Each subject counts the "
        "same, whatever their number of trials."
    )
    return Plot("waveforms", caption, figure, waveforms)
