"""Computes the study's channels from a file's, under one reference or as bipolar pairs.

Each channel is the difference of two potentials. Any other difference is either a weighted sum of channels, or cannot
be recovered.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eegdx.data.channels import COMMON, LINKED_EARS, Lead, Wiring
from eegdx.data.montages import ears_of

Weights = dict[int, float]
"""The weight of each of a file's channels, by its index."""


@dataclass(frozen=True)
class Derivation:
    """The weights that give each of the study's channels.

    `own` gives the channel as the file has it, and is empty for the reference electrode. Adding `shifts` re-references
    it to the reference that all channels share.
    """

    own: dict[str, Weights]
    shifts: dict[str, Weights]
    references: tuple[str, ...]
    """The references that the file states."""
    is_mixed: bool = False
    """Whether the channels are left on several references."""


def derive_electrodes(wiring: Wiring, wanted: Sequence[str], with_reference: bool) -> Derivation:
    """`with_reference` adds the electrode that the others are recorded against, as zero."""
    leads = {i: lead for i, lead in enumerate(wiring.leads) if lead}
    candidates = [i for i, name in enumerate(wiring.names) if name in wanted]
    counts = Counter(leads[i].reference for i in candidates)
    # Of `Cz-A1` and `Cz-A2`, one is the channel and the other ties the two ears together.
    chosen: dict[str, int] = {}
    for index in sorted(candidates, key=lambda index: -counts[leads[index].reference]):
        chosen.setdefault(leads[index].site, index)
    references = sorted({leads[i].reference for i in chosen.values()}, key=lambda name: (-counts[name], name))
    own: dict[str, Weights] = {name: {chosen[name]: 1.0} for name in wanted if name in chosen}
    unstored = wiring.unstored_reference if with_reference else None
    # A label without a reference, among others that have one, only leaves it out.
    stated = tuple(sorted(set(references) - {COMMON})) or (COMMON,)

    # Either ear alone would tilt every comparison of left and right.
    on_both_ears = len(set(references) & {*ears_of(wiring.montage), LINKED_EARS}) > 1
    roots = [LINKED_EARS, *references] if on_both_ears else references
    for root in roots:
        shifts = {name: _difference(name, root, leads) for name in references}
        if all(shift is not None for shift in shifts.values()):
            by_name = {name: shifts[leads[index].reference] or {} for name, index in chosen.items()}
            if unstored in wanted and unstored in shifts:
                own[unstored], by_name[unstored] = {}, shifts[unstored] or {}
            return Derivation(own, by_name, stated)
    return Derivation(own, {}, stated, is_mixed=len(stated) > 1)


def derive_pairs(wiring: Wiring, wanted: Sequence[str]) -> Derivation:
    """A pair may be stored either way round, follow from a chain of others, or come from two electrodes."""
    leads = {i: lead for i, lead in enumerate(wiring.leads) if lead}
    own = {}
    for name in wanted:
        first, second = name.split("-")
        direct = {i: lead for i, lead in leads.items() if set(lead) == {first, second}}
        if weights := _difference(first, second, dict(list(direct.items())[:1]) or leads):
            own[name] = weights
    return Derivation(
        own, {}, ("bipolar",) if wiring.is_bipolar else tuple(sorted({x.reference for x in leads.values()}))
    )


def _difference(first: str, second: str, leads: Mapping[int, Lead]) -> Weights | None:
    """Weights of the channels that add up to `first` minus `second`, or None if there are none.

    Channels of these two electrodes and of the ears are tried first.
    """
    if first == second:
        return {}
    ears = ("M1", "M2") if any({"M1", "M2"} & set(lead) for lead in leads.values()) else ("A1", "A2")
    if any({"A1", "A2"} & {lead.reference} for lead in leads.values()):
        ears = ("A1", "A2")
    near = {i: lead for i, lead in leads.items() if lead.site in (first, second, *ears)}
    for some in (near, leads):
        distinct = {lead: index for index, lead in reversed(list(some.items()))}
        nodes = sorted({first, second, *ears, *(node for lead in distinct for node in lead)})
        potentials = dict(zip(nodes, np.eye(len(nodes)), strict=True))
        potentials[LINKED_EARS] = (potentials[ears[0]] + potentials[ears[1]]) / 2
        matrix = np.reshape([potentials[a] - potentials[b] for a, b in distinct], (-1, len(nodes))).T
        target = potentials[first] - potentials[second]
        weights = np.linalg.lstsq(matrix, target)[0].round(12)
        if np.allclose(matrix @ weights, target):
            return {index: weight for index, weight in zip(distinct.values(), weights.tolist(), strict=True) if weight}
    return None
