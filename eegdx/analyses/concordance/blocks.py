"""The concordance section's tables and figures."""

import numpy as np
import pandas as pd

from eegdx.analyses.concordance.measures import OVERLAP, UNION
from eegdx.core.figures import CHANCE, COLOURS, new_figure
from eegdx.core.findings import Block, Plot, Table


def result_blocks(results: pd.DataFrame, features: pd.DataFrame, shuffled: pd.DataFrame, target: str) -> list[Block]:
    """`shuffled` holds, by k, what unrelated rankings give for `overlap` and `union`."""
    is_top = results.measure.isin([OVERLAP, UNION])
    components = results[~is_top].rename(columns={"variant": "correlation"})
    caption = (
        f"WTS: how alike the folds rank the features. CTC: how alike {target} and age rank them. CMA: how alike two "
        "networks rank the channels. CTEC combines these under each weighting."
    )
    blocks: list[Block] = [
        _components(components, features, target),
        Table("ctec", caption, components, columns=["measure", "correlation", "value", "null_mean", "p_value"]),
    ]
    if is_top.any():
        curves = results[is_top].rename(columns={"variant": "k"}).astype({"k": int})
        unrelated = shuffled.rename(columns={"overlap": OVERLAP, "union": UNION})
        blocks.append(_curves(curves.assign(unrelated=[unrelated.loc[r.k, r.measure] for r in curves.itertuples()])))
    return blocks


def _components(components: pd.DataFrame, features: pd.DataFrame, target: str) -> Plot:
    figure, (left, right) = new_figure(2, size=(4.6, 3.6))
    rows = components[components.correlation == "spearman"]
    places = np.arange(len(rows))
    left.barh(places, rows.value, height=0.6, label="observed")
    if rows.null_mean.notna().any():
        left.hlines(places, rows.null_low, rows.null_high, color="black", linewidth=1)
        left.scatter(rows.null_mean, places, color="black", s=12, zorder=3, label="with a noise target (95%)")
        left.legend(frameon=False, fontsize=8, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    left.set_yticks(places, rows.measure)
    left.set(xlabel="Spearman's ρ", ylim=(len(rows) - 0.5, -0.5))
    right.scatter(features.target_rank, features.age_rank, s=6, alpha=0.5, color=COLOURS[2], linewidths=0)
    right.set(xlabel=f"Rank for {target}", ylabel="Rank for age")
    caption = "CTEC's components, and each feature's rank in both tasks. Unused features share the last rank."
    return Plot("features", caption, figure, features)


def _curves(curves: pd.DataFrame) -> Plot:
    figure, axes = new_figure(2)
    labels = {OVERLAP: "Share of the top k in both tasks", UNION: "Spearman's ρ over both top lists"}
    for ax, (measure, label) in zip(axes, labels.items(), strict=True):
        rows = curves[curves.measure == measure]
        ax.plot(rows.k, rows.value, marker="o", label="observed")
        if rows.null_mean.notna().any():
            ax.fill_between(rows.k, rows.null_low, rows.null_high, color="0.85", label="with a noise target (95%)")
        ax.plot(rows.k, rows.unrelated, label="unrelated rankings", **CHANCE)
        ax.set(xlabel="k", ylabel=label, xscale="log")
        ax.set_xticks(rows.k, rows.k)
        ax.minorticks_off()
    axes[0].legend(frameon=False, fontsize=8)
    caption = (
        "Agreement among the k most important features. Choosing the two lists makes ρ negative even for unrelated "
        "rankings, so read it against the dotted line and not against 0."
    )
    return Plot("top_k", caption, figure, curves)
