"""The figures of the brain-age section."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from eegdx.core.figures import CHANCE, new_figure
from eegdx.data.target import Target


def brain_age_figure(subjects: pd.DataFrame, target: Target) -> Figure:
    """For each model, predicted against true age, and the corrected gap by `group`, which holds the target."""
    figure, axes = new_figure(2 * subjects.model.nunique(), columns=2)
    for (model, rows), left, right in zip(subjects.groupby("model", sort=False), axes[::2], axes[1::2], strict=True):
        left.axline((rows.age.mean(),) * 2, slope=1, **CHANCE)
        left.set(title=str(model), xlabel="Age", ylabel="Predicted age")
        right.axhline(0, **CHANCE)
        right.set(title=str(model), xlabel=target.name, ylabel="Corrected gap")
        if target.is_regression:
            left.scatter(rows.age, rows.predicted_age, s=10)
            right.scatter(rows.group, rows.corrected_gap, s=10)
            continue
        groups = dict(iter(rows.groupby("group")))
        for place, (name, group) in enumerate(groups.items()):
            left.scatter(group.age, group.predicted_age, s=10, label=name)
            right.scatter(place + np.linspace(-0.15, 0.15, len(group)), group.corrected_gap, s=10, alpha=0.6)
        boxes = [group.corrected_gap for group in groups.values()]
        right.boxplot(boxes, positions=range(len(groups)), widths=0.5, showfliers=False, medianprops={"color": "black"})
        right.set_xticks(range(len(groups)), list(groups))
        left.legend(frameon=False, fontsize=8)
    return figure
