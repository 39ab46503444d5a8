"""The figures of the attribution section."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from eegdx.core.figures import CHANCE, COLOURS, draw_bars, draw_scalp, new_figure
from eegdx.core.words import metric_title
from eegdx.data.store import SignalInfo

TOP = 20
MIN_CHANNELS = 4
"""Fewer give no surface to interpolate."""


def features_figure(features: pd.DataFrame, views: pd.DataFrame) -> Figure:
    figure, (left, right) = new_figure(2, size=(5.5, 4.4))
    colours = {view: COLOURS[number % len(COLOURS)] for number, view in enumerate(sorted(views["view"]))}
    draw_bars(
        left, features.set_index("feature").importance, "Mean |SHAP|", color=features["view"].map(colours).tolist()
    )
    names = [f"{view.replace('_', ' ')} ({n})" for view, n in zip(views["view"], views.features, strict=True)]
    label = "Share of importance, by view (features)"
    draw_bars(right, views.share.set_axis(names), label, color=views["view"].map(colours).tolist())
    right.set_ylim(max(len(views), 6) - 0.5, -0.5)
    return figure


def scalp_figure(shares: Mapping[str, pd.Series], signal: SignalInfo) -> Figure:
    """A panel for each title, from shares by channel."""
    figure, axes = new_figure(len(shares), size=(3.6, 3.1))
    for ax, (title, values) in zip(axes, shares.items(), strict=True):
        if signal.n_chans < MIN_CHANNELS:
            draw_bars(ax, values, "Share of importance")
        else:
            draw_scalp(ax, values.reindex(signal.ch_names).fillna(0), signal.positions, "Share of importance")
        ax.set_title(f"{title}\nHighest: {', '.join(values[values > 0].nlargest(3).index)}", size=10)
    return figure


def agreement_figure(importances: Mapping[str, Mapping[str, float]], pairs: Sequence[tuple[str, str]]) -> Figure:
    ranks = pd.DataFrame(importances).rank(ascending=False)
    figure, axes = new_figure(len(pairs), size=(3.8, 3.6))
    for ax, (first, second) in zip(axes, pairs, strict=True):
        ax.axline((1, 1), slope=1, **CHANCE)
        ax.scatter(ranks[first], ranks[second], s=14)
        for channel in (ranks[first] + ranks[second]).nsmallest(26).index:
            place = (ranks[first][channel], ranks[second][channel])
            ax.annotate(channel, place, xytext=(3, 2), textcoords="offset points", size=7)
        ax.set(xlabel=f"Rank in {first}", ylabel=f"Rank in {second}")
        ax.locator_params(integer=True)
    return figure


def screening_figure(scores: pd.DataFrame, whole: pd.Series) -> Figure:
    """`whole` holds the scores of the model with every feature, by the metrics to draw."""
    figure, axes = new_figure(len(whole))
    for ax, (metric, reference) in zip(axes, whole.items(), strict=True):
        own = scores[scores.metric == metric]
        for estimator, rows in own.groupby("estimator", sort=False):
            ax.plot(rows.k, rows.value, marker="o", label=estimator)
            ax.fill_between(rows.k, rows.low, rows.high, alpha=0.15)
        ax.axhline(reference, color="black", linestyle="--", linewidth=1, label="all features")
        ax.axhline(own.chance.iloc[0], label="chance", **CHANCE)
        ax.set(xlabel="Features", ylabel=metric_title(str(metric)), xticks=own.k.unique())
    axes[0].legend(frameon=False, fontsize=8)
    return figure
