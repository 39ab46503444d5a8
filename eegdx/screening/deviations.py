"""One person's measures beside the norms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from eegdx.data.dataset import Dataset
from eegdx.evaluation.weighted import Floats
from eegdx.screening.measures import Measures, Parts
from eegdx.screening.norms import Expectation, Norms, ages_of, epoch_counts, flag_limit


@dataclass(frozen=True, eq=False)
class Comparison:
    measures: Measures
    values: Floats
    expectation: Expectation
    is_age_adjusted: bool = False

    @property
    def z(self) -> Parts:
        return self.measures.parts(self.expectation.z(self.values))

    @property
    def limit(self) -> float:
        return flag_limit(self.z.measures)

    def excess(self) -> Parts:
        """The person's values, less those that are expected."""
        return self.measures.parts(self.values - self.expectation.mean)

    def table(self) -> pd.DataFrame:
        """A row for each condition and measure. `low` and `high` hold 95% of healthy people."""
        conditions, listed = self.measures.signal.conditions, self.measures.listed
        table = pd.DataFrame([*listed] * len(conditions))
        table.insert(0, "condition", np.repeat(conditions, len(listed)))
        table.insert(0, "feature", [measure.name for measure in listed] * len(conditions))
        if len(conditions) > 1:
            table["feature"] = table.condition + "/" + table.feature
        low, high = self.expectation.range()
        for name, values in (("value", self.values), ("expected", self.expectation.mean), ("low", low), ("high", high)):
            table[name] = self.measures.parts(values).measures.ravel()
        table["z"] = self.z.measures.ravel()
        return table.assign(flagged=table.z.abs() > self.limit)


def compared(norms: Norms, data: Dataset, noise: Mapping[str, Floats]) -> dict[str, Comparison]:
    """For the subjects whose age the norms cover. `noise` is that of `Norms.expected`, for those who have one."""
    measures, comparisons = Measures(data.signal), {}
    rows = zip(data.subjects, measures.of(data), ages_of(data), epoch_counts(data), strict=True)
    for subject, values, age, epochs in rows:
        if norms.covers(age):
            expectation = norms.expected(age, epochs, noise.get(subject))
            comparisons[subject] = Comparison(measures, values, expectation, norms.adjusts(age))
    return comparisons
