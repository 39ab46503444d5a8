"""The EEG itself: mean spectra and scalp maps by class, and what cleaning did to each class."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eegdx.core.figures import DIVERGING, SEQUENTIAL, Axes, blank_figure, draw_spectrum, new_figure, wrapped
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.core.scalp_map import ScalpMap
from eegdx.core.words import capitalised, listed
from eegdx.data.store import SignalInfo
from eegdx.data.target import Target
from eegdx.evaluation.clinical.subgroups import FEWEST_PEOPLE
from eegdx.report.description import Description
from eegdx.report.flow import classes_of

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
    text = "These pictures describe the cleaned signals. They are no test, and a confound can cause a difference."
    if small := [name for name in present if name not in set(spectra.get("group", ()))]:
        text += f" They leave out {listed(small)}, with fewer than {FEWEST_PEOPLE} subjects."
    if spectra.empty:
        return [Text(f"No spectrum is shown, since no class has {FEWEST_PEOPLE} subjects.")]
    blocks: list[Block] = [Text(text), _spectra(spectra, description.groups)]
    if len(power):
        scalp = ScalpMap(signal.positions)
        blocks += [_maps(rows, str(condition), scalp) for condition, rows in power.groupby("condition", sort=False)]
    return blocks


def _spectra(spectra: pd.DataFrame, groups: Sequence[str]) -> Plot:
    conditions = spectra.groupby("condition", sort=False)
    figure, axes = new_figure(conditions.ngroups, size=(4.4, 3.7))
    for ax, (condition, rows) in zip(axes, conditions, strict=True):
        for group, own in rows.groupby("group", sort=False):
            draw_spectrum(ax, own, groups.index(str(group)), f"{wrapped(group, 30)} (n = {own.subjects.iloc[0]})")
        ax.set_title(_spoken(str(condition)))
        ax.set_ylim((spectra["mean"] - spectra.sd).min() - 1, (spectra["mean"] + spectra.sd).max() + 1)
    axes[0].legend(frameon=False, fontsize="small")
    caption = (
        "Mean spectra, with one standard deviation between subjects. A subject's spectrum is the median over epochs, "
        "averaged in decibels over channels."
    )
    return Plot("spectra", caption, figure, spectra)


def _maps(power: pd.DataFrame, condition: str, scalp: ScalpMap) -> Plot:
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
        for middle, own in zip(middles, rows.swapaxes(0, 1), strict=True):
            most = np.abs(rows).max()
            low, high = (-most, most) if colours == DIVERGING else (own.min(), own.max())
            for centre, each in zip(centres, own, strict=True):
                scalp.draw(ax, each, (middle, centre), _RADIUS, cmap=colours, vmin=low, vmax=high)
            if colours == SEQUENTIAL or middle == middles[len(bands) // 2]:
                _scale(ax, middle, top - _SCALE, colours, low, high)
    caption = (
        f"Mean band power over the scalp{f' ({_spoken(condition).lower()})' if condition else ''}, in dB of 1 µV². "
        "The nose points up, and dots are channels. Each band has its own scale"
        f"{', and the differences share one' * (len(parts) > 1)}."
    )
    return Plot(f"band_power_{condition}".rstrip("_"), caption, figure, power)


def _scale(ax: Axes, middle: float, top: float, colours: str, low: float, high: float) -> None:
    extent = (middle - _RADIUS, middle + _RADIUS, top + 0.07, top)
    ax.imshow(np.linspace(0, 1, 32)[None], cmap=colours, extent=extent, interpolation="none")
    ax.text(middle, top + 0.11, f"{low:.1f} to {high:.1f}".replace("-", "−"), ha="center", va="top", size=8)


def _spoken(condition: str) -> str:
    return capitalised(condition.replace("_", " "))


def _quality_blocks(recordings: pd.DataFrame, target: Target) -> list[Block]:
    groups = classes_of(recordings, target)
    is_used = recordings.status == "used"
    figures = {name: title for name, title in _QUALITY.items() if name in recordings and recordings[name].notna().any()}
    used = recordings.loc[is_used, list(figures)].astype(float).groupby(groups)
    summary = is_used.groupby(groups).agg(Recordings="size", Excluded=lambda kept: int((~kept).sum()))
    lost = recordings.subject.where(~recordings.subject.isin(recordings.subject[is_used]))
    summary["Subjects lost"] = lost.groupby(groups).nunique()
    table = summary.join(used.mean().round(1).rename(columns=figures)).rename_axis("Class").reset_index()
    varying = {name: title for name, title in figures.items() if recordings.loc[is_used, name].nunique() > 1}
    caption = "What cleaning did: exclusions, and means over the recordings that were used."
    if not target.is_regression:
        caption += " If one class loses more than another, cleaning can itself separate them."
    blocks: list[Block] = [Table("quality", caption, table)]
    if varying:
        figure, axes = new_figure(len(varying), columns=4, size=(2.8, 2.3))
        for ax, (name, title) in zip(axes, varying.items(), strict=True):
            for place, (_, values) in enumerate(used[name]):
                spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
                ax.scatter(place + spread, values.sort_values(), s=10, alpha=0.7)
            ax.set_xticks(
                range(used.ngroups),
                [wrapped(name, 14, lines=3) for name in used.groups],
                size=9,
                rotation=0 if used.ngroups < 3 else 45,
            )
            ax.set(ylabel=title, xlim=(-0.6, used.ngroups - 0.4))
        points = recordings.loc[is_used, list(varying)].assign(group=groups).sort_values(["group", *varying])
        blocks.append(Plot("quality_by_class", "A point for each recording that was used.", figure, points))
    return blocks
