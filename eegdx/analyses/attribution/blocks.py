"""The attribution section's tables, figures and sentences."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.attribution import figures
from eegdx.analyses.attribution.networks import mean_importance, method_of
from eegdx.analyses.attribution.trees import summed_by
from eegdx.analyses.models import subject_scores
from eegdx.core.findings import Block, Plot, Table, Text
from eegdx.data.store import SignalInfo
from eegdx.evaluation.metrics import headline_name
from eegdx.learning.importance import INTEGRATED_GRADIENTS, ChannelRecord, channel_agreement

Records = Mapping[str, Sequence[ChannelRecord | None]]


def caution(study: TrainedStudy, models: Sequence[str]) -> Text:
    text = "Attributions show what a model used on its test subjects. They do not show a cause"
    if study.confounds:
        text += f", and a model may use the signs of {', '.join(study.confounds)} as readily as those of the target"
    scores = subject_scores(study).xs(headline_name(study.data.target), level="metric").reset_index()
    if weak := [row.model for row in scores.itertuples() if row.model in models and not row.low > row.chance]:
        text += f". The 95% interval of {', '.join(weak)} reaches down to chance, so its attributions may be noise"
    return Text(f"{text}.")


def feature_blocks(model: str, features: pd.DataFrame) -> list[Block]:
    views, bands = summed_by(features, "view"), summed_by(features, "band")
    method = features.attrs["method"]
    top = features[features.importance > 0].head(figures.TOP)
    shown = [name for name in ("feature", "share", "folds", "high_values_suggest", "label") if name in features]
    blocks: list[Block] = [
        Plot(f"shap_top_{model}", f"The features that {model} used most.", figures.features_figure(top, views), top),
        Table(
            f"shap_features_{model}",
            f"{method} of {model} by feature, with the number of folds whose model used it.",
            features,
            rows=10,
            columns=shown,
        ),
        Table(f"shap_views_{model}", f"{method} of {model}, summed by view.", views),
    ]
    if len(bands):
        blocks.append(Table(f"shap_bands_{model}", f"{method} of {model}, summed by band.", bands, rows=6))
    return blocks


def screening_blocks(study: TrainedStudy, model: str, scores: pd.DataFrame, chosen: pd.DataFrame) -> list[Block]:
    metrics = ["r2", "mae"] if study.data.target.is_regression else ["balanced_accuracy", "auc"]
    whole = subject_scores(study).value[model][metrics]
    caption = (
        f"Models of the k features that {model} ranks highest on each fold's training subjects, with 95% intervals."
    )
    return [
        Plot(f"screening_{model}", caption, figures.screening_figure(scores, whole), scores),
        Table(f"screening_features_{model}", "The share of folds that chose each feature.", chosen, rows=10),
    ]


def channel_blocks(features: Mapping[str, pd.DataFrame], records: Records, signal: SignalInfo) -> list[Block]:
    """Scalp maps. Those of trees hold the features that belong to a single channel."""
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
    blocks: list[Block] = [Plot("channels", caption, figures.scalp_figure(shares, signal), pd.concat(tables))]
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
    figure = figures.agreement_figure(importances, list(zip(overall.model, overall.partner, strict=True))[:6])
    return [
        Plot("channel_ranks", "The rank of each channel in two networks; 1 is the most important.", figure, overall),
        Table(
            "agreement",
            "Cross-model agreement (CMA): the rank correlation of two networks' channel importances.",
            pd.concat([overall, table.drop(overall.index)]),
            rows=max(len(overall), 6),
        ),
    ]
