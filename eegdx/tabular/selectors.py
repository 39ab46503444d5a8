"""Feature selectors. They are plain scikit-learn transformers, and need nothing else of eegdx."""

from abc import abstractmethod
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectorMixin
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from eegdx.evaluation.weighted import Floats
from eegdx.tabular.scores import Mask, explained_share, group_differences, stratified_subsamples

_COUNT = {"target_type": Integral, "min_val": 1}
_BUDGET = {"target_type": Integral, "min_val": 0}
_SHARE = {"target_type": Real, "min_val": 0, "max_val": 1}
_LIMITS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("k", "n_subsamples", "n_bootstraps"), _COUNT),
    **dict.fromkeys(("k_global", "k_region", "k_channel"), _BUDGET),
    **dict.fromkeys(("fraction", "l1_ratio"), _SHARE | {"include_boundaries": "right"}),
    "max_correlation": _SHARE,
    "C": {"target_type": Real, "min_val": 0, "include_boundaries": "neither"},
}
_TASKS = ("auto", "classification", "regression")


class _Checked(BaseEstimator):
    def check_settings(self) -> None:
        for name, value in self.get_params(deep=False).items():
            if name in _LIMITS:
                check_scalar(value, f"{type(self).__name__}'s {name}", **_LIMITS[name])
            elif name == "random_state":
                check_random_state(value)
            elif name == "task" and value not in _TASKS:
                raise ValueError(f"{type(self).__name__}'s task is {value!r}. Set one of {', '.join(_TASKS)}.")


class _Selector(SelectorMixin, _Checked):
    """With `task="auto"`, a target is a regression target unless all its values are whole numbers or text."""

    task: str
    random_state: Any

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Subsamples take or leave whole `groups`."""
        self.check_settings()
        values, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        regression = self.task == "regression"
        if self.task == "auto":
            regression = type_of_target(labels, raise_unknown=True) == "continuous"
        if len(np.unique(labels)) < 2:
            raise ValueError("y has one class or value, so no feature can tell it apart.")
        labels = labels.astype(float) if regression else np.unique(labels, return_inverse=True)[1]
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        owners = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
        self.support_ = np.zeros(values.shape[1], dtype=bool)
        self.support_[self._choose(values, labels, regression, rng, owners)] = True
        return self

    @abstractmethod
    def _choose(
        self, values: Floats, labels: np.ndarray, regression: bool, rng: np.random.Generator, owners: np.ndarray
    ) -> np.ndarray: ...

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _StableSelector(_Selector):
    n_subsamples: int
    fraction: float

    @abstractmethod
    def _pools(self, n_columns: int) -> list[tuple[np.ndarray, int]]:
        """The columns that compete with each other, and how many of them win."""

    def _choose(
        self, values: Floats, labels: np.ndarray, regression: bool, rng: np.random.Generator, owners: np.ndarray
    ) -> np.ndarray:
        strata = (rankdata(labels) - 1) * 4 // len(labels) if regression else labels
        of_owners = np.round(np.bincount(owners, strata) / np.bincount(owners))
        self.subsamples_ = stratified_subsamples(of_owners, self.n_subsamples, self.fraction, rng)[:, owners]
        everyone = np.ones(len(labels), dtype=bool)
        shares = explained_share(values, labels, np.vstack([everyone, self.subsamples_]), regression)
        self.stability_ = np.zeros(values.shape[1])
        chosen = []
        for columns, budget in self._pools(values.shape[1]):
            if kept := min(budget, len(columns)):
                winners = np.argpartition(-shares[1:, columns], kept - 1, axis=1)[:, :kept]
                self.stability_[columns] = np.bincount(winners.ravel(), minlength=len(columns)) / self.n_subsamples
                chosen.append(columns[np.lexsort((-shares[0, columns], -self.stability_[columns]))[:kept]])
        if not chosen:
            raise ValueError("No column has a granularity with a budget above 0. Raise a budget.")
        return np.concatenate(chosen)


class StabilitySelector(_StableSelector):
    """Keeps the columns that are most often among the top `k` by ANOVA's F, in stratified subsamples.

    F on all training subjects breaks ties.

    Args:
        k: How many columns it keeps.
        n_subsamples: The number of subsamples.
        fraction: The share of the subjects in each subsample.
        task: `classification` or `regression`. `auto` means regression unless all labels are whole numbers or text.
        random_state: The seed of the subsamples.
    """

    def __init__(
        self, k: int = 200, n_subsamples: int = 100, fraction: float = 0.8, task: str = "auto", random_state: Any = None
    ) -> None:
        self.k = k
        self.n_subsamples = n_subsamples
        self.fraction = fraction
        self.task = task
        self.random_state = random_state

    def _pools(self, n_columns: int) -> list[tuple[np.ndarray, int]]:
        return [(np.arange(n_columns), self.k)]


class GranularitySelector(_StableSelector):
    """GSTS's selector: `StabilitySelector` with a budget for each spatial scale.

    So the many features of channels cannot crowd out the rest.

    Args:
        granularity: `global`, `region` or `channel` for each column, or `other` for one that is always kept. A study
            fills it in. Without it, every column counts as a channel's.
        k_global: How many features of the whole scalp it keeps.
        k_region: How many features of regions it keeps.
        k_channel: How many features of single channels it keeps.
        n_subsamples: The number of subsamples.
        fraction: The share of the subjects in each subsample.
        task: As in `StabilitySelector`.
        random_state: The seed of the subsamples.
    """

    def __init__(
        self,
        granularity: Any = None,
        k_global: int = 10,
        k_region: int = 50,
        k_channel: int = 100,
        n_subsamples: int = 100,
        fraction: float = 0.8,
        task: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.granularity = granularity
        self.k_global = k_global
        self.k_region = k_region
        self.k_channel = k_channel
        self.n_subsamples = n_subsamples
        self.fraction = fraction
        self.task = task
        self.random_state = random_state

    def _pools(self, n_columns: int) -> list[tuple[np.ndarray, int]]:
        scales = np.full(n_columns, "channel") if self.granularity is None else np.asarray(self.granularity, dtype=str)
        budgets = {"global": self.k_global, "region": self.k_region, "channel": self.k_channel, "other": n_columns}
        if scales.shape != (n_columns,):
            raise ValueError(f"granularity has {scales.size} entries for {n_columns} columns. Give one for each.")
        if unknown := scales[~np.isin(scales, list(budgets))].tolist():
            raise ValueError(f"granularity holds {unknown[0]!r}. Use {', '.join(budgets)}.")
        return [(np.flatnonzero(scales == scale), budget) for scale, budget in budgets.items()]


class MarkerSelector(_Selector):
    """MARKER's selector, which keeps the columns with the best mean rank in four measures.

    They are Mann-Whitney's p, the size of Hedges' g, the AUC, and how stable the effect's direction is under the
    bootstrap. More than two classes are each set against the rest, and a rating is split at its median.

    Args:
        k: How many columns it keeps.
        max_correlation: A column that correlates above this with a better one comes last.
        n_bootstraps: The number of bootstrap samples.
        task: As in `StabilitySelector`.
        random_state: The seed of the bootstrap.
    """

    def __init__(
        self,
        k: int = 3,
        max_correlation: float = 0.9,
        n_bootstraps: int = 200,
        task: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.k = k
        self.max_correlation = max_correlation
        self.n_bootstraps = n_bootstraps
        self.task = task
        self.random_state = random_state

    def _choose(
        self, values: Floats, labels: np.ndarray, regression: bool, rng: np.random.Generator, owners: np.ndarray
    ) -> np.ndarray:
        if regression:
            labels = (rankdata(labels) > (len(labels) + 1) / 2).astype(int)
        groups = [labels == label for label in (range(labels.max() + 1) if labels.max() > 1 else [1])]
        found = pd.concat([group_differences(values, group, self.n_bootstraps, rng) for group in groups])
        criteria = [found["p_value"], -found["hedges_g"].abs(), -found["auc"], -found["stability"]]
        self.priority_ = rankdata(criteria, axis=1).mean(axis=0).reshape(len(groups), -1).min(axis=0)
        centred = values - values.mean(axis=0)
        lengths = np.linalg.norm(centred, axis=0)
        redundant = np.ptp(values, axis=0) == 0
        waiting, chosen = np.argsort(self.priority_, kind="stable"), []
        for _ in range(min(self.k, len(waiting))):
            best = waiting[redundant[waiting].argmin()]
            chosen.append(best)
            waiting = waiting[waiting != best]
            redundant |= np.abs(centred[:, best] @ centred) > self.max_correlation * lengths[best] * lengths
        return np.array(chosen)


class SparseSelector(_Selector):
    """Keeps the columns to which an L1 or elastic-net model gives weight, or if there is none, the best one by F.

    Args:
        C: The inverse strength of the penalty. Less keeps fewer columns.
        l1_ratio: The L1 share of the penalty: 1 is the lasso, and less is an elastic net.
        task: As in `StabilitySelector`.
        random_state: The seed of the solver.
    """

    def __init__(self, C: float = 1.0, l1_ratio: float = 1.0, task: str = "auto", random_state: Any = None) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.task = task
        self.random_state = random_state

    def _choose(
        self, values: Floats, labels: np.ndarray, regression: bool, rng: np.random.Generator, owners: np.ndarray
    ) -> np.ndarray:
        shared = {"l1_ratio": self.l1_ratio, "tol": 1e-3, "max_iter": 2000, "random_state": int(rng.integers(2**31))}
        if regression:
            model = ElasticNet(alpha=1 / (self.C * len(labels)), **shared).fit(values, labels / labels.std())
        else:
            solver = "liblinear" if self.l1_ratio == 1 and labels.max() == 1 else "saga"
            model = LogisticRegression(C=self.C, solver=solver, class_weight="balanced", **shared).fit(values, labels)
        weighted = np.flatnonzero(np.atleast_2d(model.coef_).any(axis=0))
        everyone = np.ones((1, len(labels)), dtype=bool)
        return weighted if len(weighted) else explained_share(values, labels, everyone, regression).argmax(axis=1)


class PrincipalComponents(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Checked):
    """Replaces the columns by their principal components.

    Args:
        k: The number of components, which is lowered to what the training subjects span.
        random_state: The seed of the solver.
    """

    def __init__(self, k: int = 200, random_state: Any = None) -> None:
        self.k = k
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        self.check_settings()
        values = validate_data(self, X, ensure_min_samples=2)
        self._n_features_out = min(self.k, len(values) - 1, values.shape[1])
        pca = PCA(self._n_features_out, random_state=self.random_state)
        self.pca_ = pca.set_output(transform="default").fit(values)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(self.pca_.transform(validate_data(self, X, reset=False)))
