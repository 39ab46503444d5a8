"""Does a model predict the target among subjects who are alike in a confound?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from eegdx.analyses.analysis import TrainedStudy
from eegdx.analyses.confounds.names import NO_CONFOUNDS, chosen_confounds
from eegdx.analyses.models import chosen_models, out_of_fold, tested_subjects
from eegdx.analyses.significance import Permuting, describe_tests
from eegdx.core.errors import UserError
from eegdx.core.figures import CHANCE, new_figure
from eegdx.core.findings import Block, Plot, Section, Table, Verdict
from eegdx.core.io.files import digest
from eegdx.core.numbers import benjamini_hochberg
from eegdx.core.small_cells import are_few
from eegdx.core.words import capitalised, counted, listed, with_p
from eegdx.data.dataset import Dataset
from eegdx.data.variables import is_constant, variable_name, why_no_proof
from eegdx.evaluation.inference.permutation import ALPHA, Permuted, Within, cannot_pass
from eegdx.evaluation.inference.strata import NEIGHBOURS, Strata, class_overlaps, strata
from eegdx.evaluation.metrics import METRICS, headline, headline_name, metric_name, score_above_chance
from eegdx.learning import Learner

_TITLE = "Is it the target or a confound?"
_SHOWN = ("model", "confound", "verdict", "score", "confound_only", "within_strata", "p_value", "test")
_PASSED = ("passed", "passed_as_measured")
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
            return Section(_TITLE, "confounds", [NO_CONFOUNDS])
        data, (table, joint) = study.data, self.tables(study)
        study.log(
            {
                f"confounds/{r.model}/{r.confound}/p_value": r.p_value
                for r in table.dropna(subset="p_value").itertuples()
            }
        )
        verdicts = [
            _verdict(rows, data.target.spoken, data.grouping.noun) for _, rows in table.groupby("confound", sort=False)
        ]
        verdicts += _joint_verdicts(joint, data.grouping.noun)
        blocks: list[Block] = [*sorted(verdicts, key=lambda verdict: verdict.tone != "warning")]
        overall, within = (metric_name(name) for name in (headline_name(data.target), within_metric(data)))
        caption = (
            f"Score is the model's {overall}, and confound only is that of the confound alone. Within strata "
            f"is the model's {within} among subjects who are alike in the confound, and p tests it against chance. "
            "Mixed subjects share a stratum with another label: only they carry evidence."
        )
        shown = [*_SHOWN, "mixed_subjects"]
        if len(data.target.classes) > 2:
            caption += " Each class is tested against the rest, and the figures within strata are the weakest one's."
            shown.insert(3, "weakest_class")
        blocks += [Table("confounds", caption, table, 60, [*shown, "lacking_confound"]), _plot(table, data)]
        if len(joint):
            caption = "The models that predict beyond each confound, among subjects who are alike in all of them."
            blocks.append(Table("together", caption, joint, columns=[name for name in shown if name in joint]))
        methods = (
            f"Prediction beyond {listed(map(variable_name, table.confound.unique()))} was tested by permuting labels "
            f"within strata (categories, or blocks of {self.neighbours} neighbouring values, with the scores' "
            f"remaining slope on the confound removed), with the {within} within strata as the statistic. "
        )
        return Section(_TITLE, "confounds", blocks, (methods + describe_tests(table, self.permutations)).strip())

    def tables(self, study: TrainedStudy) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row for each model and confound, and one for each model that is also tested against all together."""
        from eegdx.data.audit import audit

        data, models = study.data, chosen_models(self.models, study.learners)
        confounds = chosen_confounds(self.confounds, study.confounds, data)
        tests = _Tests(self, study, is_decided=any(is_inseparable(study, name, self.neighbours) for name in confounds))
        alone = audit(data.covariates[confounds], data.labels, data.target, study.context.seed, data.grouping)
        table = pd.DataFrame([self._row(study, model, [name], tests) for name in confounds for model in models])
        table.insert(6, "confound_only", table.confound.map(alone.set_index("variable").value))
        # A model that reads age and site predicts beyond age through site, and beyond site through age.
        varying = table[table.verdict != "constant"]
        names = list(varying.confound.unique())
        passed = [m for m in models if len(names) > 1 and varying.verdict[varying.model == m].isin(_PASSED).all()]
        joint = pd.DataFrame([self._row(study, model, names, tests) for model in passed])
        together = joint.reindex(columns=["model", "verdict", "p_value"]).set_index("model").add_prefix("together_")
        return table.assign(**{name: table.model.map(column) for name, column in together.items()}), joint

    def _has_failed(self, result: Permuted) -> bool:
        """The weakest class decides."""
        return any(cannot_pass(*each, self.permutations) for each in zip(result.scores, result.nulls.T, strict=True))

    def _row(self, study: TrainedStudy, model: str, names: Sequence[str], tests: "_Tests") -> dict[str, Any]:
        data, subjects, predictions = study.data, tested_subjects(study), out_of_fold(study, model)
        alike = tested_strata(study, names, self.neighbours)
        overlaps, metric = class_overlaps(data.labels, data.target, alike.codes), within_metric(data)
        constant = all(is_constant(data.covariates[name]) for name in names)
        p_values, scores = [np.nan if constant else 1.0] * len(overlaps), np.full(len(overlaps), np.nan)
        test = {"test": "none needed" if constant else "none possible", "permutations": 0}
        if not constant and any(each.mixed for each in overlaps):
            result = tests.result(model, alike, names, any(each.is_slight for each in overlaps))
            p_values, scores = result.p_values, result.scores
            test = {"test": result.test, "permutations": result.permutations}
        weakest = max(range(len(overlaps)), key=lambda n: (overlaps[n].is_slight, p_values[n], -scores[n]))
        shared, low, high = overlaps[weakest], np.nan, np.nan
        within = np.nan if compares_few(data, alike, weakest) else scores[weakest]
        if np.isfinite(within):
            low, high = Within(predictions, data.labels, alike).interval(metric, weakest)
        if constant:
            verdict = "constant"
        elif shared.subjects and shared.is_slight:
            verdict = "inseparable"
        elif p_values[weakest] > ALPHA:
            verdict = "not_shown"
        else:
            verdict = "passed_as_measured" if any(name in data.signs for name in names) else "passed"
        return {
            "model": model,
            "confound": " + ".join(names),
            "p_value": p_values[weakest],
            "verdict": verdict,
            "metric": headline_name(data.target),
            "score": headline(predictions, data.labels, data.target),
            "within_metric": metric,
            "within_strata": within,
            "within_low": low,
            "within_high": high,
            **test,
            "subjects": len(subjects),
            "mixed_subjects": shared.mixed,
            "lacking_confound": len(subjects) - shared.subjects,
            "overlap": shared.share,
            "separable": not shared.is_slight,
            "weakest_class": data.target.classes[weakest] if len(overlaps) > 1 and not constant else None,
        }


@dataclass(frozen=True)
class _Tests:
    """Runs the permutation tests of one analysis, and spends each model's budget where it can matter."""

    settings: ConfoundTest
    study: TrainedStudy
    is_decided: bool
    """Whether some confound is inseparable, which decides the study's conclusion whatever the other tests find."""
    done: dict[tuple[str, str], Permuted] = field(default_factory=dict)

    def result(self, model: str, alike: Strata, names: Sequence[str], inseparable: bool) -> Permuted:
        # Two confounds can divide the subjects in the same way, as the number and the names of the channels often do.
        key = model, digest([list(alike.codes.index), pd.factorize(alike.codes)[0], alike.graded.to_numpy(dtype=float)])
        if key not in self.done:
            settings = replace(self.settings, refit="never") if inseparable else self.settings
            spent = sum(each.refitting_minutes for (name, _), each in self.done.items() if name == model)
            metric, what = within_metric(self.study.data), f"within {listed(names)}"
            self.done[key] = settings.permute(self.study, model, alike, metric, what, spent, self._suffices)
        return self.done[key]

    def _suffices(self, fixed: Permuted) -> bool:
        return self.is_decided or not _CLEAR_PASS < max(fixed.p_values) <= _CLEAR_MISS


def tested_strata(study: TrainedStudy, confounds: Sequence[str], neighbours: int = NEIGHBOURS) -> Strata:
    data = study.data
    values = data.covariates.loc[tested_subjects(study), list(confounds)]
    return strata(values, data.labels, data.target, neighbours, data.grouping)


def compares_few(data: Dataset, alike: Strata, number: int | None = None) -> bool:
    """Whether a score within these strata rests on a few people. Of several classes, `number` picks one."""
    labels = data.labels.loc[alike.codes.index]
    if number is not None and len(data.target.classes) > 2:
        labels = labels == number
    is_mixed = labels.groupby(alike.codes).transform("nunique") > 1
    return are_few(data.grouping.people(labels.index[is_mixed]))


def is_inseparable(study: TrainedStudy, confound: str, neighbours: int = NEIGHBOURS) -> bool:
    """Whether its verdict is `inseparable`, which depends on the cohort and on no model."""
    data = study.data
    if is_constant(data.covariates[confound]):
        return False
    overlaps = class_overlaps(data.labels, data.target, tested_strata(study, [confound], neighbours).codes)
    return any(each.subjects and each.is_slight for each in overlaps)


def within_metric(data: Dataset) -> Literal["r", "auc"]:
    return "r" if data.target.is_regression else "auc"


def _verdict(rows: pd.DataFrame, target: str, noun: str) -> Verdict:
    first, passed, failed = rows.iloc[0], rows[rows.p_value <= ALPHA], rows[rows.p_value > ALPHA]
    name, found = variable_name(first.confound), set(rows.verdict)
    if first.verdict == "constant":
        return Verdict(f"Every subject has the same {name}, so that explains no score in this cohort.")
    if first.lacking_confound == first.subjects:
        return Verdict(f"No tested subject has a value for {name}, so it cannot be ruled out.", "warning")
    alone = score_above_chance(first.metric, first.confound_only)
    parts = [f"Predicting {target} from {name} alone {f'gives {alone}' if alone else 'does no better than chance'}."]
    if not first.separable:
        count = f"Only {first.mixed_subjects}" if first.mixed_subjects else "None"
        start = f"For the class {first.weakest_class}, {count.lower()}" if pd.notna(first.weakest_class) else count
        parts.append(
            f"{start} of {first.subjects} {noun}s can be compared at equal {name}, so this cohort cannot show whether "
            f"a model reads {target} or {name}."
        )
    else:
        if len(failed):
            parts.append(f"{_with_p(failed)} {'is' if len(failed) == 1 else 'are'} not shown to predict beyond {name}.")
        if len(passed):
            claim = f"{_with_p(passed)} predict{'s' * (len(passed) == 1)} beyond {name}"
            claim += " as measured" if "passed_as_measured" in found else ""
            if benjamini_hochberg(rows.p_value).min() > ALPHA:
                claim += f", though not after allowing for {len(rows)} models"
            parts.append(f"{claim}.")
            parts += [why_no_proof(first.confound)] if "passed_as_measured" in found else []
    if first.lacking_confound:
        parts.append(f"The test leaves out {counted(first.lacking_confound, noun)} with no value for {name}.")
    return Verdict(" ".join(parts), "good" if found == {"passed"} else "neutral" if found <= {*_PASSED} else "warning")


def _joint_verdicts(joint: pd.DataFrame, noun: str) -> list[Verdict]:
    if joint.empty or (failed := joint[~joint.verdict.isin(_PASSED)]).empty:
        return []
    first = failed.iloc[0]
    rest = f"and no evidence is left for {_with_p(failed)}" if first.separable else "too few to judge by"
    names = listed(map(variable_name, first.confound.split(" + ")))
    text = f"With {names} held alike together, {first.mixed_subjects} {noun}s can be compared, {rest}."
    return [Verdict(text, "warning")]


def _with_p(rows: pd.DataFrame) -> str:
    return with_p(
        rows.model, rows.p_value, [f" in its weakest class, {c}" if pd.notna(c) else "" for c in rows.weakest_class]
    )


def _plot(table: pd.DataFrame, data: Dataset) -> Plot:
    confounds, models = table.confound.unique(), table.model.unique()
    figure, axes = new_figure(len(confounds), size=(4.0, 1.3 + 0.35 * len(models)))
    for ax, name in zip(axes, confounds, strict=True):
        rows, places = table[table.confound == name], np.arange(len(models))
        ax.hlines(places, rows.within_low, rows.within_high, color="0.6")
        ax.plot(rows.within_strata, places, "o")
        ax.axvline(METRICS[within_metric(data)].chance_among(), **CHANCE)
        ax.set_yticks(places, models)
        ax.set(xlim=(-1.02 if data.target.is_regression else -0.02, 1.02), ylim=(len(models) - 0.5, -0.5))
        ax.set_title(capitalised(variable_name(name)))
        ax.set_xlabel(f"{metric_name(within_metric(data))} within strata")
    caption = "What remains of each score among subjects who are alike in the confound, with 95% intervals and chance."
    return Plot(
        "within_strata", caption, figure, table[["model", "confound", "within_strata", "within_low", "within_high"]]
    )
