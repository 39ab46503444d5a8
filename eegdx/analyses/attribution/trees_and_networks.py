"""Whether trees and networks rely on the same channels, and how far they would agree if the target were noise."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from eegdx.analyses.attribution.blocks import agreement_figure
from eegdx.core.findings import Block, Plot, Table, Text
from eegdx.core.words import listed, p_text
from eegdx.evaluation.concordance import CORRELATIONS, against_null
from eegdx.learning.importance import channel_agreement

ChannelMap = Mapping[str, float]
"""A model's importance of each channel. It is empty if the model could not be explained."""

_COLUMNS = ["network", "correlation", "value", "null_mean", "null_low", "null_high", "p_value", "permutations"]


class ChannelMaps(TypedDict):
    """The maps of models that were all trained on the same pairing of recordings and labels."""

    trees: ChannelMap
    networks: Mapping[str, ChannelMap]


def agreement_with_trees(observed: ChannelMaps, permuted: Sequence[ChannelMaps]) -> pd.DataFrame:
    """The rank correlation of the trees' map with each network's, beside its null from the `permuted` refits.

    Both models have to be refitted. On noise they learn the same chance pattern, which is spread over neighbouring
    channels, so shuffling the channels' names or refitting the trees alone gives far too many false positives.
    """
    rows = []
    for name, own in observed["networks"].items():
        draws = [channel_agreement(d["networks"][name], d["trees"]) for d in permuted if d["networks"][name]]
        found = channel_agreement(own, observed["trees"])
        for method in CORRELATIONS:
            row = {"network": name, "correlation": method, "value": found[method], "permutations": len(draws)}
            rows.append(row | against_null(found[method], [np.array([d[method] for d in draws])] if draws else []))
    return pd.DataFrame(rows, columns=_COLUMNS)


def trees_and_networks_blocks(name: str, observed: ChannelMaps, permuted: Sequence[ChannelMaps]) -> list[Block]:
    """`name` is that of the tree model. A study without a network gets no block."""
    trees, networks = observed["trees"], observed["networks"]
    if not networks:
        return []
    if len(trees) < 2 or not any(trees.values()):
        reason = "there is only one channel" if len(trees) < 2 else f"{name} uses no feature of a single channel"
        return [Text(f"Trees and networks are not compared, because {reason}.")]
    table = agreement_with_trees(observed, permuted)
    figures = listed(
        f"{row.value:.2f} with that of {row.network}"
        + ("" if pd.isna(row.p_value) else f" ({row.null_mean:.2f} with a noise target, {p_text(row.p_value)})")
        for row in table[table.correlation == "spearman"].itertuples()
    )
    null = (
        "For the null, the trees and the networks were trained again under the same permutations."
        if permuted
        else "Models agree even when the target is noise, so 0 is not the chance level. For a p-value, set "
        "network_permutations to 19 or more, which trains the networks that many times again."
    )
    maps = {**networks, name: trees}
    values = pd.concat({model: pd.Series(own) for model, own in maps.items()}, names=["model", "channel"])
    return [
        Text(f"Over {len(trees)} channels, the ranking of {name} correlates at {figures}. {null}"),
        Table("trees_and_networks", f"The rank correlation of channel importances: {name} and each network.", table),
        Plot(
            "trees_and_networks_ranks",
            "The rank of each channel in the trees and in a network; 1 is the most important.",
            agreement_figure(maps, [(name, network) for network in networks]),
            values.rename("importance").reset_index(),
        ),
    ]
