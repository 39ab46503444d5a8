"""Metrics within strata, and their distribution when labels are shuffled within those strata.

With everyone in one stratum these are the ordinary metrics, and the shuffles test against chance. Shuffles stay
inside sites, and move related rows together.
"""

import zlib
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from eegdx.data.grouping import UNGROUPED, Codes, Grouping, shuffled_rows
from eegdx.data.target import Target
from eegdx.evaluation.codes import FIXED, FLIPPED, WIDENED
from eegdx.evaluation.inference.intervals import Interval, auc_interval, class_sizes, correlation_interval
from eegdx.evaluation.inference.strata import Strata
from eegdx.evaluation.metrics import METRICS
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.weighted import Floats, Sample, Scored, compared_within, known_mean, ratio, scored_classes

LEAST_FIXED = 1999
_AT_ONCE = 200
_WIDENING = np.sqrt(2)
"""Two subjects of different folds each train the other's model, which doubles the variance of a metric at chance."""


@dataclass(frozen=True, eq=False)
class Permuted:
    """`scores` has a value for each class against the rest if there are several such AUCs, and else one value.

    `nulls` has a row of them for each shuffle.
    """

    metric: str
    scores: Floats
    nulls: Floats
    test: str

    @property
    def score(self) -> float:
        return float(known_mean(self.scores))

    @property
    def null(self) -> Floats:
        return known_mean(self.nulls)

    @property
    def p_value(self) -> float:
        sign = METRICS[self.metric].sign
        return p_value(sign * self.score, sign * self.null)

    @property
    def p_values(self) -> list[float]:
        sign = METRICS[self.metric].sign
        return [p_value(sign * score, sign * null) for score, null in zip(self.scores, self.nulls.T, strict=True)]

    @property
    def permutations(self) -> int:
        return len(self.nulls)


class Within:
    """One model's predictions, of the subjects who are in a stratum."""

    def __init__(self, predictions: Predictions, labels: pd.Series, strata: Strata) -> None:
        places = strata.codes.index.get_indexer(pd.Index(predictions.subjects))
        self._rows = rows = np.flatnonzero(places >= 0)
        self._owners = places[rows]
        self._strata = strata
        self._codes = strata.codes.to_numpy()[self._owners]
        self._truth = labels.loc[strata.codes.index].to_numpy(dtype=float)
        self._folds = predictions.fold_numbers[rows]
        self._cross_validated = bool(predictions.fold_numbers.any())
        self._first_rows = np.unique(self._owners, return_index=True)[1]
        self._units = None if predictions.units is None else predictions.units[rows][self._first_rows]
        self._sites = None if predictions.sites is None else predictions.sites[rows][self._first_rows]
        self._independent = self._owners if self._units is None else predictions.owners[rows]
        self._kind = predictions.kind
        self._graded = np.empty((len(rows), 0))
        if len(rows) and strata.graded.shape[1]:
            values = strata.graded.to_numpy(dtype=float)
            confounds = np.c_[_normal_scores(values), values] if self._kind == "value" else _normal_scores(values)
            self._graded = confounds[self._owners]
        self._outputs = self._adjusted(predictions.ranking)
        self._predicted = predictions.predicted[rows]

    @property
    def divides_units(self) -> bool:
        """Whether related rows lie in different strata. Few units are then alike enough to swap their labels."""
        return self._strata_per_unit > 1

    @property
    def _strata_per_unit(self) -> float:
        pairs = np.unique(np.c_[self._independent, self._codes], axis=0)
        return len(pairs) / max(len(np.unique(self._independent)), 1)

    def cells(self, by_fold: bool) -> pd.Series:
        """The sets of subjects who may swap labels: the strata or, if there are none and `by_fold`, the folds.

        Folds are stratified by label, and a shuffle inside them keeps that. Folds that do not mix labels, as under
        leave-one-out, are pooled.
        """
        codes = self._strata.codes
        if codes.any() or not by_fold or not len(self._owners):
            return codes
        truth = self._truth[self._owners]
        side = truth == 1 if self._n_outputs > 1 else truth > np.median(truth)
        return pd.Series(compared_within(self._folds, side, self._sites is not None)[self._first_rows], codes.index)

    def scores(self, metric: str) -> Floats:
        """`auc` and `r` compare subjects of the same stratum only."""
        return np.asarray(self._scores(self._truth[None], metric)[0])

    def score(self, metric: str) -> float:
        return float(known_mean(self.scores(metric)))

    def refitted_scores(self, metric: str, labels: Floats, outputs: Floats, predicted: NDArray[Any]) -> Floats:
        """`scores` for other predictions of the same rows, against other labels of the subjects in the strata."""
        refitted = copy(self)
        refitted._truth = labels
        refitted._outputs = self._adjusted(outputs)
        refitted._predicted = predicted[self._rows]
        return refitted.scores(metric)

    def fixed_score_test(self, metric: str, permutations: int, seed: int) -> Permuted:
        """Unchanged predictions against shuffled labels. A subject's repeats all get the same label."""
        rng = np.random.default_rng(seed)
        if self.divides_units:
            test, nulls = FLIPPED, self._flipped(metric, permutations, rng)
        else:
            test = WIDENED if self._cross_validated else FIXED
            nulls = self._shuffled(metric, permutations, rng)
        if self._cross_validated:
            centre = known_mean(nulls.T)
            nulls = centre + _WIDENING * (nulls - centre)
        return Permuted(metric, self.scores(metric), nulls, test)

    def interval(self, metric: str, part: int | None = None) -> Interval:
        """The 95% interval of `score`, or of one of `scores`, for `auc` or `r`."""
        scores = self.scores(metric)
        if metric == "r":
            spent = self._strata.codes.nunique() - 1 + self._strata.graded.shape[1]
            free = (len(self._truth) - spent) * len(np.unique(self._independent)) / max(len(self._truth), 1)
            return correlation_interval(float(scores[0]), free, self._cross_validated)
        parts = np.flatnonzero(np.isfinite(scores)) if part is None else [part]
        cells = []
        for place in parts:
            positive = self._truth[self._owners] == scored_classes(self._n_outputs)[place]
            m, k = class_sizes(self._independent, positive, self._codes)
            weights = m * k / (m + k)
            # A unit that is counted in several strata still varies as one.
            cells.append((weights / np.sum(weights) * np.sqrt(self._strata_per_unit), m, k))
        return auc_interval(float(known_mean(scores[parts])), cells, self._cross_validated)

    def _adjusted(self, outputs: Floats) -> Floats:
        """The rows that are in a stratum, less their slopes on the numeric confounds."""
        outputs = outputs[self._rows]
        if not self._graded.size:
            return outputs
        # r is not a statistic of ranks, so predicted values keep their scale.
        return _less_slopes(outputs if self._kind == "value" else _normal_scores(outputs), self._graded, self._codes)

    def _shuffled(self, metric: str, permutations: int, rng: np.random.Generator) -> Floats:
        blocks = _crossed(self.cells(by_fold=metric == "auc").to_numpy(), self._sites)
        nulls = []
        for done in range(0, permutations, _AT_ONCE):
            orders = shuffled_rows(self._truth, blocks, self._units, min(_AT_ONCE, permutations - done), rng)
            nulls.append(self._scores(self._truth[orders], metric))
        return np.concatenate(nulls)

    def _flipped(self, metric: str, permutations: int, rng: np.random.Generator) -> Floats:
        """A metric within strata is chance plus a term for each row. Under the null, a unit's sum has either sign."""
        truth, codes = self._truth[self._owners], self._codes
        if metric == "r":
            sides = _centred(truth, codes), _centred(self._outputs[:, 0], codes)
            terms = [ratio(sides[0] * sides[1], np.linalg.norm(sides, axis=1).prod())]
        else:
            terms = []
            for number in scored_classes(self._n_outputs):
                members = _centred((truth == number).astype(float), codes)
                terms.append(ratio(members * _rank_shares(self._outputs[:, number], codes), members @ members))
        # Centring on k units leaves each of them (k - 1) / k of its variance.
        k = pd.Series(self._independent).groupby(codes).transform("nunique").to_numpy()
        widening = np.sqrt(k / np.maximum(k - 1, 1))
        sums = np.column_stack([np.bincount(self._independent, term * widening) for term in terms])
        signs = rng.choice([-1.0, 1.0], (permutations, len(sums)))
        return np.asarray(METRICS[metric].chance_among() + signs @ sums)

    @property
    def _n_outputs(self) -> int:
        return int(self._outputs.shape[1])

    def _scores(self, labels: Floats, metric: str) -> Floats:
        """A row of `scores` for each row of `labels`, which are shuffles of each other within strata."""
        truths, classes = labels[:, self._owners], scored_classes(self._n_outputs)
        if not len(self._codes):
            return np.full((len(truths), len(classes) if metric == "auc" else 1), np.nan)
        if metric == "auc":
            return np.column_stack([self._auc(number, truths == number) for number in classes])
        if metric == "r":
            return self._correlation(truths)[:, None]
        entry = METRICS[metric]
        if entry.against_shuffles:
            return entry.against_shuffles(truths, self._predicted)[:, None]
        shuffles = (Scored.alone(self._kind, truth, self._outputs, self._predicted) for truth in truths)
        return np.array([entry.values(Sample(rows)) for rows in shuffles])

    def _auc(self, number: int, positive: NDArray[np.bool_]) -> Floats:
        """Without strata, the mean over folds as in the metrics. A stratum is too small to be divided by fold."""
        score = self._outputs[:, number]
        if self._codes.any():
            return _stratified_auc(score, positive, self._codes)
        folds = compared_within(self._folds, self._truth[self._owners] == number, self._sites is not None)
        groups = [folds == fold for fold in np.unique(folds)]
        areas = [_stratified_auc(score[inside], positive[:, inside], self._codes[inside]) for inside in groups]
        return known_mean(np.column_stack(areas))

    def _correlation(self, truths: Floats) -> Floats:
        # Units of unequal sizes change a stratum's mean when they swap.
        distinct = truths[:1] if self._units is None else truths
        truths = truths - np.array([_stratum_means(truth, self._codes) for truth in distinct])
        outputs = _centred(self._outputs[:, 0], self._codes)
        return ratio(truths @ outputs, np.linalg.norm(truths, axis=1) * np.linalg.norm(outputs))


def shuffled(
    labels: pd.Series, cells: pd.Series, seed: int, numbers: range, grouping: Grouping = UNGROUPED
) -> pd.DataFrame:
    """A row for each of `numbers`, with the labels shuffled inside `cells`. Subjects in no cell keep theirs."""
    cells = cells.sort_index()
    values = labels.loc[cells.index].to_numpy()
    codes = _crossed(pd.factorize(cells)[0], grouping.sites(cells.index))
    rng = np.random.default_rng([seed, numbers.start])
    if "given" in grouping:  # The user's folds may be stratified in any way, so each keeps its labels.
        codes = _crossed(codes, grouping.codes("given", cells.index))
    result = np.tile(labels.to_numpy(), (len(numbers), 1))
    orders = shuffled_rows(values, codes, grouping.units(cells.index), len(numbers), rng)
    result[:, labels.index.get_indexer(cells.index)] = values[orders]
    return pd.DataFrame(result, numbers, labels.index)


def rebalanced(labels: NDArray[Any], truth: NDArray[Any], target: Target, seed: int) -> NDArray[Any]:
    """A training set's shuffled labels, changed as little as will give them the class counts or the mean of `truth`.

    Stratified folds keep the true labels in balance, but not shuffled ones. A training set would then lean away from
    its test set, which lowers the null's metrics and lets models pass that have learned nothing.
    """
    if target.is_regression:
        return np.asarray(labels + (truth.mean() - labels.mean()))
    surplus = np.bincount(labels, minlength=target.n_outputs) - np.bincount(truth, minlength=target.n_outputs)
    if not surplus.any():
        return labels
    # Only labels that the shuffle has moved are changed, so a stratum of one class stays so.
    moved = np.random.default_rng([seed, zlib.crc32(labels.tobytes())]).permutation(np.flatnonzero(labels != truth))
    spare = np.concatenate([moved[labels[moved] == number][: max(0, count)] for number, count in enumerate(surplus)])
    result = labels.copy()
    result[spare] = np.arange(len(surplus)).repeat(np.maximum(-surplus, 0))
    return result


def p_value(observed: float, null: ArrayLike) -> float:
    """One-sided. Ties and undefined metrics count against the model."""
    return (1 + _count_reaching(observed, null)) / (1 + np.size(null))


def _count_reaching(observed: float, null: ArrayLike) -> int:
    return int(np.sum(~(np.asarray(null, dtype=float) < observed - 1e-9)))


def _crossed(codes: Codes, others: Codes | None) -> Codes:
    return codes if others is None else np.unique(np.c_[codes, others], axis=0, return_inverse=True)[1]


def _stratified_auc(score: Floats, positive: NDArray[np.bool_], codes: Codes) -> Floats:
    """The mean of the strata's AUCs under van Elteren's weights: positives times negatives, over their sum."""
    sizes = np.bincount(codes)
    positives = positive @ np.eye(len(sizes))[codes]
    weight = (positives * (sizes - positives) / np.maximum(sizes, 1)).sum(axis=1)
    return 0.5 + ratio(positive @ _rank_shares(score, codes), weight)


def _rank_shares(score: Floats, codes: Codes) -> Floats:
    """Each output's midrank in its stratum, from -1/2 to 1/2."""
    ranks = _midranks(codes * len(codes) + np.unique(score, return_inverse=True)[1])
    return np.asarray(_centred(ranks, codes) / np.bincount(codes)[codes])


def _midranks(values: NDArray[Any]) -> Floats:
    """From 1. Equal values share their mean rank."""
    _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((ties.cumsum() - (ties - 1) / 2)[places])


def _less_slopes(outputs: Floats, confounds: Floats, codes: Codes) -> Floats:
    """Neighbours still differ a little in a numeric confound, and a model that reads it well can tell them apart."""
    outputs = np.column_stack([_centred(column, codes) for column in outputs.T])
    confounds = np.column_stack([_centred(column, codes) for column in confounds.T])
    residuals = outputs - confounds @ np.linalg.lstsq(confounds, outputs)[0]
    return np.where(np.abs(residuals) > 1e-9 * np.abs(outputs).max(axis=0), residuals, 0.0)


def _normal_scores(columns: Floats) -> Floats:
    """On this scale an output that rises with a confound does so linearly, even if it is a saturating probability."""
    from scipy.special import ndtri  # Slow to import, and most tests do without it.

    return np.asarray(ndtri(np.column_stack([*map(_midranks, columns.T)]) / (len(columns) + 1)))


def _centred(values: NDArray[Any], codes: Codes) -> Floats:
    return np.asarray(values - _stratum_means(values, codes))


def _stratum_means(values: NDArray[Any], codes: Codes) -> Floats:
    # Measured from a member of the stratum, the mean of equal values is exactly that value.
    anchors = np.zeros(codes.max() + 1)
    anchors[codes] = values
    return anchors[codes] + np.bincount(codes, values - anchors[codes])[codes] / np.bincount(codes)[codes]
