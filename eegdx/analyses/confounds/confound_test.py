"""Does a model predict the target among subjects who are alike in a confound?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.confounds.names import NO_CONFOUNDS, chosen_confounds
from eegdx.analyses.models import chosen_models, out_of_fold
from eegdx.analyses.significance import Permuting
from eegdx.assessment.assessment import Assessment
from eegdx.assessment.confounds import within_metric
from eegdx.core.errors import UserError
from eegdx.core.findings import Section
from eegdx.core.words import listed
from eegdx.data.dataset import Dataset
from eegdx.evaluation.inference.permutation import Permuted
from eegdx.evaluation.inference.strata import NEIGHBOURS, Strata
from eegdx.learning import Learner
from eegdx.report.sections.confounds import TITLE, confound_section
from eegdx.results.confounds import ConfoundTests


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
            raise UserError(f"neighbours is {self.neighbours}, which leaves no labels to permute. Set 2 or more.")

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
        return confound_section(tests)

    def tests(self, study: TrainedStudy) -> ConfoundTests:
        data = study.data
        confounds = chosen_confounds(self.confounds, study.confounds, data)
        predictions = {model: out_of_fold(study, model) for model in chosen_models(self.models, study.learners)}

        def permute(model: str, alike: Strata, names: Sequence[str], inseparable: bool) -> Permuted:
            # The verdict on an inseparable confound does not depend on its test.
            settings = replace(self, refit="never") if inseparable else self
            return settings.permute(study, model, alike, within_metric(data), f"within {listed(names)}")

        return Assessment(data, predictions, study.context.seed).confound_tests(confounds, self.neighbours, permute)

    def tables(self, study: TrainedStudy) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row for each model and confound, and one for each model that is also tested against all together."""
        tests = self.tests(study)
        return tests.table, tests.together
