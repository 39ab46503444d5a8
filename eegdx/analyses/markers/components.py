"""How often each feature is chosen for the marker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.markers.selections import selecting_models, selections
from eegdx.analyses.models import features_of
from eegdx.core.figures import draw_bars, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Text
from eegdx.data.dataset import Dataset
from eegdx.learning import Learner

_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class MarkerComponents(Analysis):
    """Reports which features a model's selector chose, and how far the folds agree on them."""

    models: tuple[str, ...] = ()
    """By default, all that have a selector among their `steps`."""

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        selecting_models(self.models, learners)

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        tables, summary = {}, []
        for model in selecting_models(self.models, study.learners):
            found = selections(study, model)
            shares = found.shares().rename_axis("name")
            labels = features_of(study, model)["label"]
            tables[model] = pd.DataFrame({"label": [labels.get(n, n) for n in shares.index], "share_of_folds": shares})
            summary.append((model, found.mean_width(), len(shares), found.stability()))
        table = pd.concat(tables, names=["model"]).reset_index()
        blocks: list[Block] = [
            Text(
                "Each fold chose its own marker, from its training subjects alone. Folds share most of their "
                "subjects, especially under leave-one-out, so they can agree on a feature that is only noise. "
                "Judge the marker by its out-of-fold metric, and not by this agreement."
            ),
            Table(
                "marker_stability",
                "Stability is the Jaccard overlap between folds, adjusted for chance: 0 at random and 1 if equal.",
                pd.DataFrame(summary, columns=["model", "components", "ever_chosen", "stability"]),
            ),
            Table("marker_components", "The share of folds that chose each feature.", table),
        ]
        if len(table):
            blocks.append(_plot(table))
        return Section("Marker components", "markers", blocks, "Features were selected anew inside every fold.")


def _plot(table: pd.DataFrame) -> Plot:
    top = table.groupby("model", sort=False).head(_SHOWN)
    figure, axes = new_figure(top["model"].nunique(), columns=1, size=(8, 3.8))
    for ax, (model, rows) in zip(axes, top.groupby("model", sort=False), strict=True):
        draw_bars(ax, rows.set_index("label")["share_of_folds"], "Share of folds")
        ax.set(title=model, xlim=(0, 1))
    return Plot("marker_frequency", "The features that were chosen most often.", figure, top)
