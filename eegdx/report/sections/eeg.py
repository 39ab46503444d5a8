"""The EEG itself: mean spectra and scalp maps by class, and what cleaning did to each class."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eegdx.core.figures import (
    DIVERGING,
    SEQUENTIAL,
    Axes,
    blank_figure,
    class_colour,
    draw_spectrum,
    new_figure,
    wrapped,
)
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.core.scalp_map import ScalpMap
from eegdx.core.small_cells import FEWEST_PEOPLE, WHY_WITHHELD, WITHHELD, are_few, small_groups
from eegdx.core.words import capitalised, listed
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.report.sections.flow import classes_of, has_small_losses
from eegdx.report.sections.waveforms import waveforms_plot
from eegdx.results.cohort import Description

_QUALITY = {
    "n_epochs": "Epochs kept",
    "epochs_rejected": "Epochs rejected",
    "channels_interpolated": "Channels interpolated",
    "components_removed": "Components removed",
    "alpha_peak": "Alpha peak (Hz)",
}
_CELL, _RADIUS, _MARGIN, _HEADING, _SCALE = 1.06, 0.44, 1.1, 0.42, 0.36
"""Inches: a map's share of the grid, its head, the rows' names, the bands' names, and a colour scale."""


def eeg_section(
    recordings: pd.DataFrame, description: Description | None, target: Target, signal: SignalInfo
) -> Section:
    blocks = [] if description is None else _signal_blocks(description, signal)
    return Section("The EEG", "quality", [*blocks, *_quality_blocks(recordings, target)])


def _signal_blocks(description: Description, signal: SignalInfo) -> list[Block]:
    spectra, power = description.spectra, description.band_power
    present = [description.groups[number] for number in sorted(set(description.members.group))]
    text = (
        "These pictures describe the cleaned signals. They are not a statistical test, and a confound can cause a "
        "difference."
    )
    if small := [name for name in present if name not in set(spectra.get("group", ()))]:
        text += f" They leave out {listed(small)}, with fewer than {FEWEST_PEOPLE} subjects."
    if spectra.empty:
        return [Text(f"No spectrum is shown, since no class has {FEWEST_PEOPLE} subjects.")]
    blocks: list[Block] = [Text(text)]
    if len(description.waveforms):
        blocks.append(waveforms_plot(description.waveforms, description.groups))
    blocks.append(_spectra(spectra, description.groups))
    if len(power):
        scalp = ScalpMap(signal.positions)
        conditions = power.groupby("condition", sort=False)
        blocks += [_maps(rows, str(condition), conditions.ngroups > 1, scalp) for condition, rows in conditions]
    return blocks


def _spectra(spectra: pd.DataFrame, groups: Sequence[str]) -> Plot:
    conditions = spectra.groupby("condition", sort=False)
    figure, axes = new_figure(conditions.ngroups, size=(4.4, 3.7))
    for ax, (condition, rows) in zip(axes, conditions, strict=True):
        for group, curve in rows.groupby("group", sort=False):
            label = f"{wrapped(group, 30)} (n = {curve.subjects.iloc[0]})"
            draw_spectrum(ax, curve, class_colour(group, groups), groups.index(str(group)), label)
        if conditions.ngroups > 1:  # A study's only condition may be assumed, and the methods say whether it is.
            ax.set_title(_spoken(str(condition)))
        ax.set_ylim((spectra["mean"] - spectra.sd).min() - 1, (spectra["mean"] + spectra.sd).max() + 1)
    axes[0].legend(frameon=False, fontsize="small")
    caption = (
        "Mean spectra, with one standard deviation between subjects. A subject's spectrum is the median over epochs, "
        "averaged in decibels over channels."
    )
    return Plot("spectra", caption, figure, spectra)


def _maps(power: pd.DataFrame, condition: str, names_condition: bool, scalp: ScalpMap) -> Plot:
    """All in one panel, since a panel for each map takes seconds to lay out."""
    groups, bands = list(power.group.unique()), list(power.band.unique())
    values = power["mean"].to_numpy().reshape(len(groups), len(bands), -1)
    parts = [(groups, values, SEQUENTIAL)]
    if len(groups) == 2:
        parts.append((["Second row minus first"], values[1:] - values[:1], DIVERGING))
    height = _HEADING + sum(len(names) * _CELL + _SCALE for names, _, _ in parts)
    figure, ax = blank_figure(_MARGIN + len(bands) * _CELL, height)
    middles, top = _MARGIN + _CELL * (np.arange(len(bands)) + 0.5), _HEADING
    for middle, band in zip(middles, bands, strict=True):
        ax.text(middle, 0, capitalised(band).replace(" (", "\n("), ha="center", va="top", size=9)
    for names, rows, colours in parts:
        centres = top + _CELL * (np.arange(len(names)) + 0.5)
        top += len(names) * _CELL + _SCALE
        for name, centre in zip(names, centres, strict=True):
            ax.text(_MARGIN - 0.05, centre, wrapped(name, 14, lines=5), ha="right", va="center", size=9)
        for middle, in_band in zip(middles, rows.swapaxes(0, 1), strict=True):
            most = np.abs(rows).max()
            low, high = (-most, most) if colours == DIVERGING else (in_band.min(), in_band.max())
            for centre, by_channel in zip(centres, in_band, strict=True):
                scalp.draw(ax, by_channel, (middle, centre), _RADIUS, cmap=colours, vmin=low, vmax=high)
            if colours == SEQUENTIAL or middle == middles[len(bands) // 2]:
                _scale(ax, middle, top - _SCALE, colours, low, high)
    state = f" ({_spoken(condition).lower()})" if names_condition else ""
    caption = (
        f"Mean band power over the scalp{state}, in dB of 1 µV². "
        "The nose points up, and dots are channels. Each band has its own scale"
        f"{', and the differences share one' if len(parts) > 1 else ''}."
    )
    return Plot(f"band_power_{condition}".rstrip("_"), caption, figure, power)


def _scale(ax: Axes, middle: float, top: float, colours: str, low: float, high: float) -> None:
    extent = (middle - _RADIUS, middle + _RADIUS, top + 0.07, top)
    ax.imshow(np.linspace(0, 1, 32)[None], cmap=colours, extent=extent, interpolation="none")
    ax.text(middle, top + 0.11, f"{low:.1f} to {high:.1f}".replace("-", "−"), ha="center", va="top", size=8)


def _spoken(condition: str) -> str:
    return capitalised(condition.replace("_", " "))


def _quality_blocks(recordings: pd.DataFrame, target: Target) -> list[Block]:
    rows = recordings.assign(group=classes_of(recordings, target))
    measures = [name for name in _QUALITY if name in rows and rows[name].notna().any()]
    used = rows[rows.status == "used"].astype(dict.fromkeys(measures, float))
    classes = [*map(target.class_name, target.classes)]
    caption = "What cleaning did: exclusions, and means over the recordings that were used."
    if "alpha_peak" in measures:
        caption += " The alpha peak is the mean of those that have one."
    if not target.is_regression:
        caption += " If one class loses more than another, cleaning can itself separate them."
    table = _quality_table(rows, used, measures, classes)
    if table.isin([WITHHELD]).any(axis=None):
        caption += f" {WHY_WITHHELD} recordings.csv has every recording."
    blocks: list[Block] = [Table("quality", caption, table)]
    points = used[["group", *measures]].copy()
    for name in measures:
        small = small_groups(used.subject, used.group.where(used[name].notna()))
        points[name] = points[name].mask(points.group.isin(small))
    if varying := [name for name in measures if points[name].nunique() > 1]:
        blocks.append(_quality_plot(points[[*varying, "group"]].dropna(subset=varying, how="all"), classes))
    return blocks


def _quality_table(
    rows: pd.DataFrame, used: pd.DataFrame, measures: Sequence[str], classes: Sequence[str]
) -> pd.DataFrame:
    excluded = rows[rows.status != "used"]
    lost = excluded[~excluded.subject.isin(used.subject)]
    # The used recordings of each class are known, so its other counts would all give a small loss away.
    withholds_losses = has_small_losses(excluded) or has_small_losses(lost)
    table = []
    for group in _in_order(rows.group, classes):
        counts = {
            "Recordings": (rows.group == group).sum(),
            "Excluded": (excluded.group == group).sum(),
            "Subjects lost": lost.subject[lost.group == group].nunique(),
        }
        line: dict[str, object] = {"Class": group}
        line |= dict.fromkeys(counts, WITHHELD) if withholds_losses else counts
        for name in measures:
            measured = used[(used.group == group) & used[name].notna()]
            line[_QUALITY[name]] = WITHHELD if are_few(measured.subject) else round(measured[name].mean(), 1)
            if name == "alpha_peak":
                line["Subjects with an alpha peak"] = measured.subject.nunique()
        table.append(line)
    return pd.DataFrame(table)


def _quality_plot(points: pd.DataFrame, classes: Sequence[str]) -> Plot:
    measures, groups = list(points.columns.drop("group")), _in_order(points.group, classes)
    figure, axes = new_figure(len(measures), columns=4, size=(2.8, 2.5))
    for ax, name in zip(axes, measures, strict=True):
        ticks = []
        for place, group in enumerate(groups):
            values = points[name][points.group == group].dropna().sort_values()
            spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
            ax.scatter(place + spread, values, s=10, alpha=0.7, color=class_colour(group, classes))
            ticks.append(f"{wrapped(group, 14, lines=3)}\n(n = {len(values)})")
        ax.set_xticks(range(len(groups)), ticks, size=9, rotation=0 if len(groups) < 3 else 45)
        ax.set(ylabel=_QUALITY[name], xlim=(-0.6, len(groups) - 0.4))
    caption = (
        "A point for each used recording that has the value, and n counts the points. A class has none if fewer than "
        f"{FEWEST_PEOPLE} of its people have the value."
    )
    return Plot("quality_by_class", caption, figure, points.sort_values(["group", *measures]))


def _in_order(groups: pd.Series, classes: Sequence[str]) -> list[str]:
    present = set(groups)
    return [name for name in classes if name in present] + sorted(present - set(classes))
