"""How many features each view of a feature set has, and how far the views repeat each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.core.figures import DIVERGING, draw_bars, new_figure
from eegdx.core.findings import Plot, Section, Text
from eegdx.data.dataset import Dataset
from eegdx.features import FeatureSet
from eegdx.features.family import spoken
from eegdx.learning import Learner

_TITLE = "Feature views (descriptive)"


@dataclass(frozen=True, kw_only=True)
class FeatureViews(Analysis):
    """Describes the features of the whole cohort. It reads no label, and no metric depends on it."""

    features: FeatureSet | None = None
    """The features to describe. Null takes the study's."""

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        (self.features or FeatureSet()).check(data.signal)

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        features, data = self.features or FeatureSet(), study.data.blinded()
        values = features.fit(data, study.context.seed).table(data)
        table = view_correlations(values, features.index(data.signal).set_index("name")["view"])
        if table.empty:
            return Section(_TITLE, "cohort", [Text("No feature differs between the subjects.")])
        methods = "For description only, the mean standardised feature of each view was correlated with the others'."
        return Section(_TITLE, "cohort", [_plot(table)], methods)


def view_correlations(values: pd.DataFrame, views: pd.Series) -> pd.DataFrame:
    """A row per view: its number of `features` that vary, and the correlation of its mean with each view's mean.

    Features are standardised first, or those with the largest unit would decide the mean.
    """
    varying = values.loc[:, values.max() > values.min()]
    by_view = ((varying - varying.mean()) / varying.std()).T.groupby(views[varying.columns], sort=False)
    return by_view.size().to_frame("features").join(by_view.mean().T.corr()).rename_axis("view")


def _plot(table: pd.DataFrame) -> Plot:
    figure, (left, right) = new_figure(2, size=(4.6, 3.6))
    names, correlations = [spoken(view) for view in table.index], table[table.index].to_numpy()
    left.bar_label(draw_bars(left, table["features"].set_axis(names), "Features"), padding=2, fontsize=8)
    right.imshow(correlations, cmap=DIVERGING, vmin=-1, vmax=1)
    for (row, column), r in np.ndenumerate(correlations):
        right.text(column, row, f"{r:.2f}", ha="center", va="center", size=8, color="w" if abs(r) > 0.6 else "k")
    right.set_xticks(range(len(names)), names, rotation=45, ha="right", fontsize=8)
    right.set_yticks(range(len(names)), names, fontsize=8)
    caption = (
        "The number of features that vary in each view, and Pearson's correlation between the views' means of "
        "standardised features. Features that move in opposite directions cancel in a mean, so a low correlation "
        "does not show that two views hold different information."
    )
    return Plot("feature_views", caption, figure, table.reset_index())
