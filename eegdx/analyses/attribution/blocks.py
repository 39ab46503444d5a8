"""The attribution section's tables, figures and sentences."""

from collections.abc import Mapping, Sequence
from itertools import combinations, cycle

import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.attribution.importances import mean_importance, method_of, summed_by
from eegdx.analyses.models import subject_scores
from eegdx.core.figures import CHANCE, COLOURS, Figure, draw_bars, draw_scalp, new_figure
from eegdx.core.findings import Block, Plot, Table, Text
from eegdx.core.words import listed
from eegdx.data.store import SignalInfo
from eegdx.data.variables import variable_name
from eegdx.evaluation.metrics import headline_name, metric_title
from eegdx.learning.importance import INTEGRATED_GRADIENTS, ChannelRecord, channel_agreement

Records = Mapping[str, Sequence[ChannelRecord | None]]


def caution(study: TrainedStudy, models: Sequence[str]) -> Text:
    text = "Attributions show what a model used. They do not show a cause"
    if study.confounds:
        confounds = listed(map(variable_name, study.confounds))
        text += f", and a model may use the signs of {confounds} as readily as those of the target"
    scores = subject_scores(study).xs(headline_name(study.data.target), level="metric").reset_index()
    if weak := [row.model for row in scores.itertuples() if row.model in models and not row.low > row.chance]:
        text += f". The 95% interval of {', '.join(weak)} reaches down to chance, so its attributions may be noise"
    return Text(f"{text}.")


def feature_blocks(model: str, features: pd.DataFrame) -> list[Block]:
    views, bands = summed_by(features, "view"), summed_by(features, "band")
    method = features.attrs["method"]
    top = features[features.importance > 0].head(TOP)
    shown = [name for name in ("feature", "share", "folds", "high_values_suggest", "label") if name in features]
    blocks: list[Block] = [
        Plot(f"shap_top_{model}", f"The features that {model} used most.", features_figure(top, views), top),
        Table(
            f"shap_features_{model}",
            f"{method} of {model} by feature, with the number of folds whose model used it.",
            features,
            rows=10,
            columns=shown,
            folded=True,
        ),
        Table(f"shap_views_{model}", f"{method} of {model}, summed by view.", views, folded=True),
    ]
    if len(bands):
        blocks.append(Table(f"shap_bands_{model}", f"{method} of {model}, summed by band.", bands, rows=6, folded=True))
    return blocks


def screening_blocks(study: TrainedStudy, model: str, scores: pd.DataFrame, chosen: pd.DataFrame) -> list[Block]:
    metrics = ["r2", "mae"] if study.data.target.is_regression else ["balanced_accuracy", "auc"]
    networks = [name for name, learner in study.learners.items() if learner.uses_trainer() and not learner.averages]
    references = subject_scores(study).value.unstack("metric").loc[[model, *networks], metrics]
    references = references.rename(index={model: "all features"})
    caption = (
        f"Models of the k features that {model} ranks highest on each fold's training subjects, with 95% intervals."
        " The dashed lines are that model and any networks."
    )
    return [
        Plot(f"screening_{model}", caption, screening_figure(scores, references), scores),
        Table(
            f"screening_features_{model}", "The share of folds that chose each feature.", chosen, rows=10, folded=True
        ),
    ]


def channel_blocks(features: Mapping[str, pd.DataFrame], records: Records, signal: SignalInfo) -> list[Block]:
    """Scalp maps. Those of trees and linear models hold the features that belong to a single channel."""
    importances = {
        (model, table.attrs["method"]): table[table.channel.isin(signal.ch_names)].groupby("channel").importance.sum()
        for model, table in features.items()
    } | {(model, method_of(own)): pd.Series(mean_importance(own)) for model, own in records.items()}
    tables = [
        pd.DataFrame({"model": model, "method": method, "channel": v.index, "importance": v, "share": v / v.sum()})
        .assign(rank=v.rank(ascending=False))
        .sort_values("rank", kind="stable")
        for (model, method), v in importances.items()
        if v.sum() > 0
    ]
    if not tables:
        return []
    shares = {f"{table.model.iloc[0]}: {table.method.iloc[0]}": table.share for table in tables}
    caption = "Importance by channel. Each map has its own colour scale."
    blocks: list[Block] = [Plot("channels", caption, scalp_figure(shares, signal), pd.concat(tables))]
    integrated = [own for own in records.values() if method_of(own) == INTEGRATED_GRADIENTS]
    errors = [r["completeness_error"] for own in integrated for r in own if r and r["importance"]]
    if errors:
        text = f"For every subject, Integrated Gradients sum to within {max(errors):.2%} of the change in the output."
        blocks.append(Text(text))
    return blocks


def agreement_table(records: Records) -> pd.DataFrame:
    """CMA of every two networks: with the fold `all` of their mean importances, then in each fold."""
    rows = []
    for first, second in combinations(records, 2):
        both = zip(records[first], records[second], strict=True)
        pairs = {"all": (mean_importance(records[first]), mean_importance(records[second]))}
        pairs |= {str(fold): (mean_importance([a]), mean_importance([b])) for fold, (a, b) in enumerate(both)}
        rows += [
            {"model": first, "partner": second, "fold": fold} | channel_agreement(a, b)
            for fold, (a, b) in pairs.items()
            if a and b
        ]
    return pd.DataFrame(rows)


def agreement_blocks(table: pd.DataFrame, records: Records) -> list[Block]:
    overall = table[table.fold == "all"]
    importances = {model: mean_importance(own) for model, own in records.items()}
    figure = agreement_figure(importances, list(zip(overall.model, overall.partner, strict=True))[:6])
    return [
        Plot("channel_ranks", "The rank of each channel in two networks; 1 is the most important.", figure, overall),
        Table(
            "agreement",
            "Cross-model agreement (CMA): the rank correlation of two networks' channel importances.",
            pd.concat([overall, table.drop(overall.index)]),
            rows=max(len(overall), 6),
        ),
    ]


TOP = 20
MIN_CHANNELS = 4
"""Fewer give no surface to interpolate."""


def features_figure(features: pd.DataFrame, views: pd.DataFrame) -> Figure:
    figure, (left, right) = new_figure(2, size=(5.5, 4.4))
    colours = {view: COLOURS[number % len(COLOURS)] for number, view in enumerate(sorted(views["view"]))}
    named = features.importance.set_axis(features.label.where(features.label != "", features.feature))
    draw_bars(left, named, "Mean absolute SHAP value", color=features["view"].map(colours).tolist())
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


def screening_figure(scores: pd.DataFrame, references: pd.DataFrame) -> Figure:
    """`references` has a row for each horizontal line, and a column for each metric to draw."""
    figure, axes = new_figure(len(references.columns))
    for ax, (metric, levels) in zip(axes, references.items(), strict=True):
        own = scores[scores.metric == metric]
        for estimator, rows in own.groupby("estimator", sort=False):
            ax.plot(rows.k, rows.value, marker="o", label=estimator)
            ax.fill_between(rows.k, rows.low, rows.high, alpha=0.15)
        colours = ("black", *COLOURS[2:6], COLOURS[7])
        for (name, level), colour in zip(levels.items(), cycle(colours)):
            ax.axhline(level, color=colour, linestyle="--", linewidth=1, label=name)
        ax.axhline(own.chance.iloc[0], label="chance", **CHANCE)
        ax.set(xlabel="Features", ylabel=metric_title(str(metric)), xticks=own.k.unique())
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False, fontsize=8)
    return figure
