"""The results of some models on one cohort, be it a study's own or another lab's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from eegdx.core.words import listed
from eegdx.data.grouping import UNGROUPED, Grouping
from eegdx.data.target import Target
from eegdx.data.variables import Scope
from eegdx.evaluation.grading.conclusion import Conclusion
from eegdx.results.sharing import shared_scores

_ROLES: list[tuple[str, ...]] = [("age",), ("sex",), ("age", "sex")]
REFERENCES = {roles: f"{listed(roles)} alone (no EEG)" for roles in _ROLES}
"""The reference's name in `added_value.csv`, by what it predicts from. No model's name can hold brackets."""


@dataclass(frozen=True)
class Audited:
    """`table` is `audit.csv`."""

    table: pd.DataFrame
    scope: Scope
    target: Target
    grouping: Grouping = UNGROUPED
    cleared: Sequence[str] = ()
    """The signs of the set-up without which the primary model's effect survives."""

    @property
    def flagged(self) -> pd.DataFrame:
        return self.table[self.table.flagged.astype(bool)]

    @property
    def tested(self) -> list[str]:
        return [name for name in self.table.variable if name not in (*self.scope.constant, *self.scope.unknown)]


@dataclass(frozen=True, kw_only=True)
class Curves:
    """The numbers behind the figures, each with a column `model`. Those that do not apply are None."""

    predicted: pd.DataFrame | None = None
    roc: pd.DataFrame | None = None
    epoch_roc: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    confusion: pd.DataFrame | None = None
    predictive_values: pd.DataFrame | None = None
    net_benefit: pd.DataFrame | None = None
    history: pd.DataFrame | None = None
    example_risk: tuple[float, float] | None = None
    """A probability, and the risk that it is at the assumed prevalence."""
    calibrated: Sequence[str] = ()
    """The models that were calibrated after their fit."""


@dataclass(frozen=True, kw_only=True)
class Results:
    table: Callable[[str], pd.DataFrame | None]
    """A table by the name of its CSV file, or None if there is none for these models."""
    labels: pd.Series
    audit: Audited
    models: Mapping[str, Sequence[str]]
    """Each with its caveats."""
    confounds: Sequence[str]
    conclusion: Conclusion | None = None
    """The grade in this cohort alone, if there is one yet."""
    simulated: bool = False
    is_external: bool = False
    held_out_column: str | None = None
    """The column, such as the site, whose groups were each tested by models that never saw them."""

    @property
    def target(self) -> Target:
        return self.audit.target

    @property
    def grouping(self) -> Grouping:
        return self.audit.grouping

    @cached_property
    def metrics(self) -> pd.DataFrame | None:
        """Less the metrics that are withheld."""
        metrics = self.table("metrics")
        return None if metrics is None else shared_scores(metrics, self.labels, self.target, self.grouping)

    @cached_property
    def chance(self) -> pd.DataFrame:
        table = self.table("chance")
        return pd.DataFrame() if table is None else table

    @cached_property
    def untested(self) -> dict[str, list[str]]:
        """By confound: the models that have not been tested against it. A grade tests its model against all."""
        table = self.table("confounds")
        # A user's own analysis may leave out any column.
        tests = (pd.DataFrame() if table is None else table).reindex(columns=["model", "confound", "verdict"]).dropna()
        tested = set(zip(tests.model, tests.confound, strict=True))
        if self.conclusion:
            tested |= {(self.conclusion.model, name) for name in self.confounds}
        lacking = {name: [model for model in self.models if (model, name) not in tested] for name in self.confounds}
        return {name: models for name, models in lacking.items() if models or not self.models}
