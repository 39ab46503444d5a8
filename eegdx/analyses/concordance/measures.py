"""CTEC's measures from importances, and their distributions when the targets are noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from eegdx.evaluation.concordance import CORRELATIONS, composites, rank_correlation, stability, top_k
from eegdx.evaluation.permutation import p_value
from eegdx.evaluation.weighted import Floats

KEYS = ["measure", "variant"]
WTS_TARGET, WTS_AGE, CTC, CMA, OVERLAP, UNION = "WTS target", "WTS age", "CTC", "CMA", "top-k overlap", "top-k union"
NULLS = ("target", "age", "both")
"""Which task is noise."""


@dataclass(frozen=True, eq=False)
class Importances:
    """One task's, with a row per fold and a column per feature."""

    by_fold: Floats

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.by_fold.mean(axis=0))

    @cached_property
    def stability(self) -> dict[str, float]:
        return {method: stability(self.by_fold, method) for method in CORRELATIONS}


def measures(
    target: Importances, age: Importances, cma: Mapping[str, float], sizes: Sequence[int]
) -> dict[tuple[str, str], float]:
    """By measure and variant, which is a kind of correlation or a value of k."""
    found: dict[tuple[str, str], float] = {}
    for method in CORRELATIONS:
        parts = {WTS_TARGET: target.stability[method], WTS_AGE: age.stability[method]}
        parts[CTC] = rank_correlation(target.mean, age.mean, method)
        weighted = composites(parts[WTS_TARGET], parts[WTS_AGE], parts[CTC], cma.get(method))
        parts |= {CMA: cma[method]} if cma else {}
        parts |= {f"CTEC, {weighting}": value for weighting, value in weighted.items()}
        found |= {(name, str(method)): value for name, value in parts.items()}
    for k in sizes:
        top = top_k(target.mean, age.mean, k)
        found |= {(OVERLAP, str(k)): top["overlap"], (UNION, str(k)): top["union"]}
    return found


def null_measures(
    observed: tuple[Importances, Importances],
    noise: tuple[Importances, Importances],
    cma: Mapping[str, float],
    sizes: Sequence[int],
) -> list[list[float]]:
    """The values of `measures` for each of `NULLS`, from one refit of both tasks on permuted subjects."""
    pairs = ((noise[0], observed[1]), (observed[0], noise[1]), noise)
    return [list(measures(*pair, cma, sizes).values()) for pair in pairs]


def tested(observed: Mapping[tuple[str, str], float], nulls: Floats, cma_null: Sequence[Mapping]) -> pd.DataFrame:
    """`nulls` is (permutations, NULLS, measures), and may hold no permutation.

    A measure of both tasks gets the largest of the three p-values. Age always leaves a trace in the EEG, and that
    alone must not make a meaningless target look concordant.
    """
    rows = []
    for column, ((measure, variant), value) in enumerate(observed.items()):
        own = {WTS_TARGET: [0], WTS_AGE: [1]}.get(measure, [0, 1, 2])
        draws = [nulls[:, null, column] for null in own] if len(nulls) else []
        if measure == CMA:
            draws = [np.array([draw[variant] for draw in cma_null])] if cma_null else []
        rows.append({"measure": measure, "variant": variant, "value": value} | _summary(value, draws))
    return pd.DataFrame(rows, columns=[*KEYS, "value", "null_mean", "null_low", "null_high", "p_value"])


def _summary(value: float, nulls: Sequence[Floats]) -> dict[str, float]:
    if not nulls or np.isnan(value):
        return {}
    nulls = [np.nan_to_num(draws) for draws in nulls]  # A geometric mean falls to 0 before it has no value.
    low, high = np.quantile(nulls[0], [0.025, 0.975], method="weibull")  # Holds a further draw at that rate.
    p = max(p_value(value, draws) for draws in nulls)
    return {"null_mean": nulls[0].mean(), "null_low": low, "null_high": high, "p_value": p}
