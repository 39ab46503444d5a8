"""Does a model predict the target among subjects who are alike in a confound?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.confounds.names import NO_CONFOUNDS, chosen_confounds
from eegdx.analyses.models import chosen_models, out_of_fold, tested_subjects
from eegdx.analyses.significance.permuting import ALPHA, Permuting, describe_tests
from eegdx.core.errors import UserError
from eegdx.core.findings import Block, Plot, Section, Table, Verdict
from eegdx.core.words import listed, metric_name, with_p
from eegdx.data.dataset import Dataset
from eegdx.evaluation.metrics import headline, headline_name
from eegdx.evaluation.permutation import Metric, interval_within
from eegdx.evaluation.strata import NEIGHBOURS, overlap, strata
from eegdx.learning import Learner

_TITLE = "Is it the target or a confound?"
_SHOWN = ("model", "confound", "score", "confound_only", "within_strata", "p_value", "test", "mixed_subjects")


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

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        from eegdx.data.audit import audit

        data, models = study.data, chosen_models(self.models, study.learners)
        if not (confounds := chosen_confounds(self.confounds, study.confounds, data)):
            return Section(_TITLE, "confounds", [NO_CONFOUNDS])
        alone = audit(data.covariates[confounds], data.labels, data.target, study.context.seed).set_index("variable")
        spent = dict.fromkeys(models, 0.0)
        table = pd.DataFrame([self._row(study, model, [name], spent) for name in confounds for model in models])
        table.insert(5, "confound_only", table.confound.map(alone.value))
        study.log({f"confounds/{r.model}/{r.confound}/p_value": r.p_value for r in table.itertuples()})
        blocks: list[Block] = [_verdict(table[table.confound == name], data.target.name) for name in confounds]
        overall, within = (metric_name(name) for name in (headline_name(data.target), within_metric(data)))
        caption = (
            f"Score is the model's {overall}, and confound only is that of the confound without any EEG. Within strata "
            f"is the model's {within} among subjects who are alike in the confound, and p tests it against chance. "
            "Mixed subjects share a stratum with another label: only they carry evidence."
        )
        blocks += [
            Table("confounds", caption, table, rows=60, columns=(*_SHOWN, "lacking_confound")),
            _plot(table, data),
        ]
        # A model that reads age and site predicts beyond age through site, and beyond site through age.
        if len(confounds) > 1 and (passed := [m for m in models if (table.p_value[table.model == m] <= ALPHA).all()]):
            joint = pd.DataFrame([self._row(study, model, confounds, spent) for model in passed])
            caption = "The models that predict beyond each confound, among subjects who are alike in all of them."
            blocks += [Table("together", caption, joint, columns=[name for name in _SHOWN if name in joint])]
            if not (failed := joint[joint.p_value > ALPHA]).empty:
                text = (
                    f"With {listed(confounds)} held alike together, {joint.mixed_subjects.iloc[0]} subjects can be "
                    "compared, and no evidence is left for"
                )
                blocks.append(Verdict(f"{text} {with_p(failed.model, failed.p_value)}.", "warning"))
        methods = (
            f"Prediction beyond {listed(confounds)} was tested by permuting labels within strata (categories, or "
            f"blocks of {self.neighbours} neighbouring values), with the {within} within strata as the statistic. "
        )
        return Section(_TITLE, "confounds", blocks, (methods + describe_tests(table)).strip())

    def _row(self, study: TrainedStudy, model: str, names: Sequence[str], spent: dict[str, float]) -> dict[str, Any]:
        data, subjects, predictions = study.data, tested_subjects(study), out_of_fold(study, model)
        groups, metric = strata(data.covariates.loc[subjects, list(names)], self.neighbours), within_metric(data)
        shared = overlap(data.labels, data.target, groups)
        test = {"p_value": 1.0, "test": "none possible", "permutations": 0}
        within = {"within_strata": np.nan, "within_low": np.nan, "within_high": np.nan}
        if shared.mixed:
            # Where no verdict can rest on the result, refitting would only use up the budget.
            used = np.inf if shared.is_slight else spent[model]
            result = self.permute(study, model, groups, metric, f"within {listed(names)}", used)
            spent[model] += result.refitting_minutes
            test = {"p_value": result.p_value, "test": result.test, "permutations": result.permutations}
            low, high = interval_within(predictions, data.labels, groups, metric, study.context.seed)
            within = {"within_strata": result.score, "within_low": low, "within_high": high}
        return {
            "model": model,
            "confound": " + ".join(names),
            "p_value": test.pop("p_value"),
            "metric": headline_name(data.target),
            "score": headline(predictions, data.labels, data.target),
            "within_metric": metric,
            **within,
            **test,
            "subjects": len(subjects),
            "mixed_subjects": shared.mixed,
            "lacking_confound": len(subjects) - shared.subjects,
            "overlap": shared.share,
            "separable": not shared.is_slight,
        }


def within_metric(data: Dataset) -> Metric:
    return "r" if data.target.is_regression else "auc"


def _verdict(rows: pd.DataFrame, target: str) -> Verdict:
    first, passed, failed = rows.iloc[0], rows[rows.p_value <= ALPHA], rows[rows.p_value > ALPHA]
    name = first.confound
    if first.lacking_confound == first.subjects:
        return Verdict(f"No tested subject has a value for {name}, so it cannot be ruled out.", "warning")
    parts = [f"{name} alone predicts {target} with {metric_name(first.metric)} {first.confound_only:.2f}."]
    if not first.separable:
        count = f"Only {first.mixed_subjects}" if first.mixed_subjects else "None"
        parts.append(
            f"{count} of {first.subjects} subjects can be compared at equal {name}: this cohort cannot tell them apart."
        )
        if len(passed):
            parts.append(f"Those few give weak evidence for {with_p(passed.model, passed.p_value)}.")
    else:
        if len(passed):
            parts.append(f"{with_p(passed.model, passed.p_value)} predict{'s' * (len(passed) == 1)} beyond {name}.")
        if len(failed):
            verb = "is" if len(failed) == 1 else "are"
            parts.append(f"{with_p(failed.model, failed.p_value)} {verb} not shown to predict beyond {name}.")
    if first.lacking_confound:
        parts.append(
            f"{first.lacking_confound} without {name} {'was' if first.lacking_confound == 1 else 'were'} left out."
        )
    return Verdict(" ".join(parts), "good" if first.separable and failed.empty else "warning")


def _plot(table: pd.DataFrame, data: Dataset) -> Plot:
    from eegdx.core.figures import CHANCE, new_figure

    confounds, models = table.confound.unique(), table.model.unique()
    figure, axes = new_figure(len(confounds), size=(4.0, 1.3 + 0.35 * len(models)))
    for ax, name in zip(axes, confounds, strict=True):
        rows, places = table[table.confound == name], np.arange(len(models))
        ax.hlines(places, rows.within_low, rows.within_high, color="0.6")
        ax.plot(rows.within_strata, places, "o")
        ax.axvline(0 if data.target.is_regression else 0.5, **CHANCE)
        ax.set_yticks(places, models)
        ax.set(xlim=(-1.02 if data.target.is_regression else -0.02, 1.02), ylim=(len(models) - 0.5, -0.5), title=name)
        ax.set_xlabel(f"{metric_name(within_metric(data))} within strata")
    caption = "What remains of each score among subjects who are alike in the confound, with 95% intervals and chance."
    return Plot(
        "within_strata", caption, figure, table[["model", "confound", "within_strata", "within_low", "within_high"]]
    )
