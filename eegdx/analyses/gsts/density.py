"""Where the selected features lie: on the scalp, by region and band, and by family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.gsts.grid import Cell, Grid
from eegdx.analyses.markers.selections import selecting_models, selections
from eegdx.analyses.models import features_of
from eegdx.core.figures import COLOURS, SEQUENTIAL, draw_bars, draw_scalp, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.data.dataset import Dataset
from eegdx.learning import Learner

_LABEL = "Selection density"
_INDEX = ["label", "family", "granularity", "channel", "region", "band"]
_LEAST_CHANNELS = 4


@dataclass(frozen=True, kw_only=True)
class SelectionDensity(Analysis):
    """The share of folds that kept each feature, as scalp maps, region-by-band heat maps and bars by family.

    Each share is averaged over a group's features and over the grid's conditions.
    """

    grid: Grid = Grid()
    """The conditions and targets to train on."""
    models: tuple[str, ...] = ()
    """The models to describe. By default, all that have `steps`."""

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        self.grid.check(data, learners)
        selecting_models(self.models, learners)

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        cells = self.grid.cells(study)
        positions = {
            name: position
            for signal in (cell.study.data.signal for cell in cells)
            for name, position in zip(signal.ch_names, signal.positions, strict=True)
        }
        blocks: list[Block] = [
            Text(
                "Selection density is the share of folds that kept a feature, averaged over the features of a group "
                "and over paradigms. A selector keeps its full number of features even from noise, so read this only "
                "for targets that are predicted better than chance."
            )
        ]
        for model in selecting_models(self.models, study.learners):
            table = pd.concat([_shares(cell, model) for cell in cells], ignore_index=True)
            plots = [_scalps(model, table, positions), _regions(model, table), _families(model, table)]
            chosen = table[table["density"] > 0].sort_values("density", ascending=False, kind="stable")
            caption, shown = f"{model}: the features that were kept.", ["paradigm", "target", "label", "density"]
            blocks += [*filter(None, plots), Table(f"{model}_selected", caption, chosen, 10, shown)]
        return Section("Selection density", "markers", blocks, "Features were selected anew inside every fold.")


def _shares(cell: Cell, model: str) -> pd.DataFrame:
    index = features_of(cell.study, model)[_INDEX]
    shares = selections(cell.study, model).shares().reindex(index.index, fill_value=0.0)
    return index.assign(density=shares, **cell.keys).reset_index()


def _means(table: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    return table.groupby(["target", *by], sort=False, as_index=False)[["density"]].mean()


def _scalps(model: str, table: pd.DataFrame, positions: Mapping[str, Sequence[float]]) -> Plot | None:
    means = _means(table[table["channel"].isin(list(positions))], ["channel"])
    if means["channel"].nunique() < _LEAST_CHANNELS:
        return None
    figure, axes = new_figure(means["target"].nunique(), columns=2, size=(4, 3.2))
    for ax, (target, rows) in zip(axes, means.groupby("target", sort=False), strict=True):
        draw_scalp(ax, rows["density"], [positions[name] for name in rows["channel"]], _LABEL)
        ax.set_title(str(target))
    return Plot(f"{model}_scalp", f"{model}: features of single channels.", figure, means)


def _regions(model: str, table: pd.DataFrame) -> Plot | None:
    banded = table[(table["region"] != "") & (table["band"] != "")]
    means = _means(banded.assign(region=banded["region"].str.split("-")).explode("region"), ["region", "band"])
    if means.empty:
        return None
    figure, axes = new_figure(means["target"].nunique(), columns=2, size=(4.8, 3.4))
    for ax, (target, rows) in zip(axes, means.groupby("target", sort=False), strict=True):
        cells = rows.pivot_table("density", "region", "band", sort=False)
        image = ax.imshow(cells, cmap=SEQUENTIAL, vmin=0, vmax=means["density"].max() or 1, aspect="auto")
        ax.set_xticks(range(cells.shape[1]), cells.columns, rotation=30, ha="right")
        ax.set_yticks(range(len(cells)), cells.index)
        ax.set_title(str(target))
        figure.colorbar(image, ax=ax, label=_LABEL)
    caption = f"{model}: by region and band. A feature of two regions counts for both."
    return Plot(f"{model}_regions", caption, figure, means)


def _families(model: str, table: pd.DataFrame) -> Plot | None:
    from matplotlib.patches import Patch

    means = _means(table, ["granularity", "family"])
    if means.empty:
        return None
    colours = dict(zip(("global", "region", "channel"), COLOURS, strict=False))
    figure, axes = new_figure(means["target"].nunique(), columns=2, size=(5, 3.6))
    for ax, (target, rows) in zip(axes, means.groupby("target", sort=False), strict=True):
        rows = rows.sort_values("density", ascending=False, kind="stable")
        draw_bars(ax, rows.set_index("family")["density"], _LABEL, color=rows["granularity"].map(colours).tolist())
        ax.set_title(str(target))
    handles = [Patch(color=colour, label=scale) for scale, colour in colours.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return Plot(f"{model}_families", f"{model}: by family and granularity.", figure, means)
