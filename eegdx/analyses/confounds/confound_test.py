"""Does a model predict the target among subjects who are alike in a confound?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.confounds.names import NO_CONFOUNDS, chosen_confounds
from eegdx.analyses.models import chosen_models, out_of_fold, tested_subjects
from eegdx.analyses.significance import Permuting
from eegdx.assessment.assessment import Assessment
from eegdx.assessment.confounds import is_inseparable, within_metric
from eegdx.core.errors import UserError
from eegdx.core.findings import Section
from eegdx.core.words import listed
from eegdx.data.dataset import Dataset
from eegdx.evaluation.inference.permutation import Permuted, cannot_pass
from eegdx.evaluation.inference.strata import NEIGHBOURS, Strata
from eegdx.learning import Learner
from eegdx.report.sections.confounds import TITLE, confound_section
from eegdx.results.confounds import ConfoundTests

_CLEAR_PASS, _CLEAR_MISS = 0.01, 0.3
"""Outside this range of p-values with fixed scores, refitting nearly always gives the same verdict."""


@dataclass(frozen=True, kw_only=True)
class ConfoundTest(Permuting):
    """Shuffles labels only among subjects who are alike in a confound, which keeps what the confound explains."""

    confounds: tuple[str, ...] = ()
    """By default `data.confounds` and the variables that the audit flagged."""
    neighbours: int = NEIGHBOURS
    """Subjects in a stratum of a numeric confound. Wider strata let some of the confound pass for signal."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.neighbours < 2:
            raise UserError(f"neighbours is {self.neighbours}, which leaves nobody to swap with. Set 2 or more.")

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        super().check(data, learners, confounds)
        chosen_confounds(self.confounds, confounds, data)

    def named_columns(self) -> Sequence[str]:
        return self.confounds

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        if not chosen_confounds(self.confounds, study.confounds, study.data):
            return Section(TITLE, "confounds", [NO_CONFOUNDS])
        tests = self.tests(study)
        rows = tests.table.dropna(subset="p_value").itertuples()
        study.log({f"confounds/{row.model}/{row.confound}/p_value": row.p_value for row in rows})
        return confound_section(tests, self.permutations)

    def tests(self, study: TrainedStudy) -> ConfoundTests:
        """Each model's budget for refitting is spent where it can matter."""
        data, subjects = study.data, tested_subjects(study)
        confounds = chosen_confounds(self.confounds, study.confounds, data)
        predictions = {model: out_of_fold(study, model) for model in chosen_models(self.models, study.learners)}
        spent = dict.fromkeys(predictions, 0.0)
        # An inseparable confound decides the study's conclusion, whatever the other tests find.
        is_decided = any(is_inseparable(data, subjects, name, self.neighbours) for name in confounds)

        def suffices(fixed: Permuted) -> bool:
            return is_decided or not _CLEAR_PASS < max(fixed.p_values) <= _CLEAR_MISS

        def permute(model: str, alike: Strata, names: Sequence[str], inseparable: bool) -> Permuted:
            settings = replace(self, refit="never") if inseparable else self
            what = f"within {listed(names)}"
            result = settings.permute(study, model, alike, within_metric(data), what, spent[model], suffices)
            spent[model] += result.refitting_minutes
            return result

        return Assessment(data, predictions, study.context.seed).confound_tests(confounds, self.neighbours, permute)

    def tables(self, study: TrainedStudy) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row for each model and confound, and one for each model that is also tested against all together."""
        tests = self.tests(study)
        return tests.table, tests.together

    def _has_failed(self, result: Permuted) -> bool:
        """The weakest class decides."""
        by_class = zip(result.scores, result.nulls.T, strict=True)
        return any(cannot_pass(score, null, self.permutations) for score, null in by_class)
