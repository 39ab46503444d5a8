"""What an ensemble used: its members' importances, each weighted by how much that member moves the prediction."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.attribution.blocks import MIN_CHANNELS, Records
from eegdx.analyses.attribution.importances import mean_importance
from eegdx.analyses.models import out_of_fold
from eegdx.core.figures import Figure, draw_bars, draw_scalp, new_figure
from eegdx.core.findings import Block, Plot
from eegdx.core.words import listed
from eegdx.data.store import SignalInfo
from eegdx.features.family import spoken
from eegdx.learning import Learner
from eegdx.learning.importance import PATTERNS
from eegdx.learning.protocols import averaged_members


def members_of(model: str, learners: Mapping[str, Learner]) -> dict[str, float]:
    """The models that it comes down to, each with its weight in the mean. A model that is no ensemble is its own."""
    members = averaged_members(model, learners)
    if not members:
        return {model: 1.0}
    weights: Counter[str] = Counter()
    for member in members:
        weights.update({name: weight / len(members) for name, weight in members_of(member, learners).items()})
    return dict(weights)


def variance_shares(terms: Mapping[str, np.ndarray]) -> pd.Series:
    """Each term's covariance with the sum of all, over the sum's variance. The shares add up to 1."""
    centred = {name: outputs - outputs.mean(axis=0) for name, outputs in terms.items()}
    total = np.sum(list(centred.values()), axis=0)
    covariances = pd.Series({name: (outputs * total).sum() for name, outputs in centred.items()})
    return covariances / (covariances.sum() or 1)


def ensemble_blocks(
    study: TrainedStudy, model: str, features: Mapping[str, pd.DataFrame], records: Records
) -> list[Block]:
    """`features` and `records` are the importances of the study's other models."""
    signal, weights = study.data.signal, members_of(model, study.learners)
    shares = variance_shares({name: weight * out_of_fold(study, name).ranking for name, weight in weights.items()})
    tables = {name: features[name] for name in weights if name in features}
    channels = {name: _channel_shares(table, signal) for name, table in tables.items()}
    channels |= {name: _normalised(pd.Series(mean_importance(records[name]))) for name in weights if name in records}
    bands = {name: _band_shares(table) for name, table in tables.items()}
    parts = {"member": shares}
    caption = f"What {model} used. A member counts by its share in the variance of the out-of-fold predictions."
    for kind, by_member in (("band", bands), ("channel", channels)):
        # A member that runs against the others has a negative share, and is left out.
        weighted = {name: shares[name] * part for name, part in by_member.items() if shares[name] > 0 and part.any()}
        if weighted:
            parts[kind] = _normalised(pd.DataFrame(weighted).sum(axis=1)).sort_values(ascending=False, kind="stable")
            caption += f" The {kind}s' shares are those of {listed(weighted)}, weighted accordingly."
    table = pd.concat(parts, names=["kind", "name"]).rename("share").reset_index()
    return [Plot(f"ensemble_{model}", caption, _figure(parts, signal), table)]


def _channel_shares(features: pd.DataFrame, signal: SignalInfo) -> pd.Series:
    """They add up to less than 1 if the model also uses regions or pairs, and so it counts for less in the map."""
    return features[features.channel.isin(signal.ch_names)].groupby("channel").share.sum()


def _band_shares(features: pd.DataFrame) -> pd.Series:
    banded = features[features.band != ""]
    # Some feature sets divide a band, as into low_beta and high_beta.
    by_band = banded.groupby(banded.band.str.replace(r"^(low|high)_", "", regex=True)).share
    if features.attrs["method"] == PATTERNS:  # Patterns do not add up, and a wide band has more features.
        return _normalised(by_band.mean()) * banded.share.sum()
    return by_band.sum()


def _normalised(values: pd.Series) -> pd.Series:
    return values / (values.sum() or 1)


def _figure(parts: Mapping[str, pd.Series], signal: SignalInfo) -> Figure:
    figure, axes = new_figure(len(parts), size=(3.2, 2.8))
    for ax, (kind, shares) in zip(axes, parts.items(), strict=True):
        if kind == "member":
            draw_bars(ax, shares, "Share of the predictions' variance")
        elif kind == "band":
            draw_bars(ax, shares.rename(index=spoken), "Share of importance")
        elif signal.n_chans < MIN_CHANNELS:
            draw_bars(ax, shares, "Share of importance")
        else:
            draw_scalp(ax, shares.reindex(signal.ch_names).fillna(0), signal.positions, "Share of importance")
        ax.set_title(f"By {kind}", size=10)
    return figure
