"""The rule for small cells, applied to the scores of a cohort in which a class has only a few people."""

import pandas as pd

from eegdx.core.small_cells import withheld_groups
from eegdx.data.grouping import Grouping
from eegdx.data.target import Target
from eegdx.evaluation.metrics import metrics_for


def withheld_classes(labels: pd.Series, target: Target, grouping: Grouping) -> list[str]:
    """The classes whose own scores are withheld. A cohort of one class has no other scores than the whole cohort's."""
    if target.is_regression or labels.nunique() < 2:
        return []
    return [target.classes[int(number)] for number in withheld_groups(grouping.people(labels.index), labels)]


def shared_scores(metrics: pd.DataFrame, labels: pd.Series, target: Target, grouping: Grouping) -> pd.DataFrame:
    """`metrics.csv` as it is shown. Scores that weigh the classes differently would together give a withheld recall."""
    if not (withheld := withheld_classes(labels, target, grouping)):
        return metrics
    recalls = [f"recall_{name}" for name in target.classes if name not in withheld]
    is_shown = metrics.metric.isin([*metrics_for("summary", target), *recalls])
    return metrics.assign(**{name: metrics[name].where(is_shown) for name in ("value", "low", "high", "chance")})
