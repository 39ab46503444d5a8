"""Group differences in every feature. They describe the whole cohort, and nothing that is scored uses them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.core.errors import UserError, require
from eegdx.core.figures import SEQUENTIAL, class_colour, draw_bars, new_figure
from eegdx.core.findings import Plot, Section, Table, Text
from eegdx.core.numbers import benjamini_hochberg
from eegdx.core.small_cells import WHY_WITHHELD
from eegdx.data.dataset import Dataset
from eegdx.features import FeatureSet
from eegdx.learning import Learner
from eegdx.results.sharing import small_classes

_TITLE = "Feature exploration (descriptive)"
_SHOWN = 15
_BY_BAND = {
    "max_auc": "Highest AUC",
    "max_abs_g": "Highest |g|",
    "mean_stability": "Mean stability",
    "candidates": "Candidates",
}
_STATISTICS = ["auc", "hedges_g", "stability", "p_value", "q_value"]


@dataclass(frozen=True, kw_only=True)
class Exploration(Analysis):
    """Compares two classes in every feature, and summarises that by family, channel, region and band.

    It gives the Mann-Whitney p-value with its false discovery rate, Hedges' g, the AUC and the stability of the
    direction. A feature counts as a candidate if it meets all of `max_p`, `min_effect`, `min_auc` and `min_stability`.
    It uses every subject, so it is only descriptive, and no model depends on it. A class of fewer than five people is
    not compared.
    """

    independent_tests = "The tests of single features"

    features: FeatureSet | None = None
    """The features to compare. Null takes the study's."""
    n_bootstraps: int = 1000
    """The number of bootstrap samples from which the stability is found."""
    max_p: float = 0.05
    """A candidate's uncorrected p-value is below this."""
    min_effect: float = 0.5
    """The least absolute Hedges' g of a candidate."""
    min_auc: float = 0.65
    """The least AUC of a candidate, in whichever direction is higher."""
    min_stability: float = 0.9
    """The least share of the bootstrap samples that agree on a candidate's direction."""

    def __post_init__(self) -> None:
        require("n_bootstraps", self.n_bootstraps, self.n_bootstraps >= 1, "1 or more")

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        if not data.target.is_binary:
            raise UserError(
                f"Exploration compares two classes, which {data.target.name} does not have. "
                "Make two with data.select, data.merge or data.extremes."
            )
        (self.features or FeatureSet()).check(data.signal)

    def explore(self, data: Dataset, seed: int) -> pd.DataFrame:
        """The feature index with each feature's statistics, by falling AUC. Absent features are left out."""
        from eegdx.tabular.scores import group_differences

        features = self.features or FeatureSet()
        values = features.fit(data, seed).table(data).to_numpy(dtype=float)
        measured, rng = np.isfinite(values).any(axis=0), np.random.default_rng(seed)
        found = group_differences(values[:, measured], data.labels.to_numpy() == 1, self.n_bootstraps, rng)
        found["q_value"] = benjamini_hochberg(found["p_value"])
        found["higher_in"] = found.pop("direction").map(dict(zip((-1, 1), data.target.classes, strict=True)))
        found["candidate"] = (
            (found["p_value"] < self.max_p)
            & (found["hedges_g"].abs() >= self.min_effect)
            & (found["auc"] >= self.min_auc)
            & (found["stability"] >= self.min_stability)
        )
        index = features.index(data.signal).loc[measured, ["name", "label", "family", "channel", "region", "band"]]
        return index.reset_index(drop=True).join(found).sort_values("auc", ascending=False, kind="stable")

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        data = study.data
        if small_classes(data):
            return Section(_TITLE, "markers", [Text(f"The classes are not compared. {WHY_WITHHELD}")])
        table = self.explore(data, study.context.seed)
        summary = _summary(table, data.signal.ch_names)
        published = FeatureSet(preset="marker3").index(data.signal).name.tolist()
        text = (
            "Descriptive only: these figures use every subject, and no metric in this report rests on them. Among many "
            f"features, the best look good by chance. Of {len(table):,} features, {table['candidate'].sum():,} are "
            f"candidates (p < {self.max_p:g}, |g| ≥ {self.min_effect:g}, AUC ≥ {self.min_auc:g}, direction stability "
            f"≥ {self.min_stability:g}), and {(table['q_value'] < 0.05).sum():,} have q < 0.05 over all features."
        )
        caption = f"Every feature, by direction-adjusted AUC. A positive g means higher in {data.target.classes[1]}."
        return Section(
            _TITLE,
            "markers",
            [
                Text(text),
                _summary_plot(summary),
                *_band_plots(summary),
                _top_plot(table.head(_SHOWN), data.target.classes, published),
                Table("exploration", caption, table, _SHOWN, ["label", "higher_in", *_STATISTICS]),
                Table("exploration_by_group", "The best figures by family, channel, region and band.", summary, 50),
            ],
            "For description only, each feature was compared between groups by the Mann-Whitney test with Benjamini "
            f"and Hochberg's correction, Hedges' g, AUC, and its direction in {self.n_bootstraps:,} bootstrap draws.",
        )


def _summary(table: pd.DataFrame, channels: Sequence[str]) -> pd.DataFrame:
    """The best figures of each family, channel, region and band. A feature of two channels counts for both."""
    owners = [[name] if name in channels else name.split("-") for name in table["channel"]]
    table = table.assign(size=table["hedges_g"].abs())
    by_channel = table.assign(channel=owners).explode("channel")
    by_channel = by_channel[by_channel["channel"].isin(channels)]
    parts = {"family": table, "channel": by_channel, "region": table, "band": table}
    summaries = {
        by: rows[rows[by] != ""]
        .groupby(by)
        .agg(
            features=("name", "size"),
            candidates=("candidate", "sum"),
            max_auc=("auc", "max"),
            max_abs_g=("size", "max"),
            mean_stability=("stability", "mean"),
        )
        .sort_values("max_auc", ascending=False, kind="stable")
        for by, rows in parts.items()
    }
    return pd.concat(summaries, names=["by", "group"]).reset_index()


def _summary_plot(summary: pd.DataFrame) -> Plot:
    shown = summary.groupby("by", sort=False).head(20)
    figure, axes = new_figure(shown["by"].nunique(), columns=2, size=(4.6, 3.4))
    for ax, (by, rows) in zip(axes, shown.groupby("by", sort=False), strict=True):
        bars = draw_bars(ax, rows.set_index("group")["max_auc"], "Highest direction-adjusted AUC")
        ax.bar_label(bars, rows["candidates"].tolist(), padding=2, fontsize=8)
        ax.set(title=f"By {by}", xlim=(0.5, 1.05))
    return Plot(
        "exploration_summary", "The best AUC in each group of features, and its number of candidates.", figure, shown
    )


def _band_plots(summary: pd.DataFrame) -> list[Plot]:
    bands = summary[summary["by"] == "band"]
    if bands.empty:
        return []
    values = bands.set_index("group")[list(_BY_BAND)]
    scaled = ((values - values.min()) / (values.max() - values.min())).fillna(0.5).to_numpy()
    figure, [ax] = new_figure(size=(6.0, 1.0 + 0.3 * len(values)))
    ax.imshow(scaled, cmap=SEQUENTIAL, vmin=0, vmax=1, aspect="auto")
    for (row, column), shade in np.ndenumerate(scaled):
        value = values.iloc[row, column]
        written = f"{value:,}" if values.columns[column] == "candidates" else f"{value:.2f}"
        ax.text(column, row, written, ha="center", va="center", color="black" if shade > 0.6 else "white")
    ax.set_xticks(range(len(_BY_BAND)), _BY_BAND.values())
    ax.set_yticks(range(len(values)), values.index)
    return [Plot("exploration_bands", "The features of each band. Colours are scaled within a column.", figure, bands)]


def _top_plot(top: pd.DataFrame, classes: Sequence[str], published: Sequence[str]) -> Plot:
    from matplotlib.patches import Patch

    figure, [ax] = new_figure(size=(8, 5.4))
    shades = [class_colour(name, classes) for name in top["higher_in"]]
    draw_bars(ax, top.set_index("label")["auc"], "Direction-adjusted AUC", color=shades)
    ax.set_xlim(0.5, 1)
    handles = [Patch(color=class_colour(name, classes), label=f"Higher in {name}") for name in classes]
    figure.legend(handles=handles, loc="outside upper right", ncols=2, frameon=False)
    top = top.assign(in_published_marker=top["name"].isin(published))
    caption = "The features that best separate the groups in this cohort."
    if top["in_published_marker"].any():
        caption += " Those in bold belong to MARKER's published marker."
    for label, is_published in zip(ax.get_yticklabels(), top["in_published_marker"], strict=True):
        label.set_fontweight("bold" if is_published else "normal")
    return Plot("exploration_top", caption, figure, top)
