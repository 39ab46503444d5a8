"""The sentence that opens the terminal's summary and the report. A study's weakest result decides it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from eegdx.core.findings import Verdict
from eegdx.core.numbers import benjamini_hochberg
from eegdx.core.words import listed
from eegdx.data.layouts.rules.labels import is_control
from eegdx.data.target import Target
from eegdx.data.variables import MEASURED, variable_name
from eegdx.evaluation.inference.permutation import ALPHA

_NO_CONDITION = ("positive", "patient", "patients", "case", "cases")
_COLUMNS = ["model", "confound", "verdict", "p_value", "weakest_class", "together_verdict", "together_p_value"]


@dataclass(frozen=True)
class StudyEvidence:
    """`chance` and `tests` are `chance.csv` and `confounds.csv`. `models` gives each model's caveats."""

    target: Target
    models: Mapping[str, Sequence[str]]
    confounds: Sequence[str]
    flagged: Sequence[str]
    chance: pd.DataFrame
    tests: pd.DataFrame
    simulated: bool = False
    doubted: bool = False
    """Whether any analysis of confounds, such as matching, ends in a warning."""

    def untested(self) -> list[Verdict]:
        """For the confounds, declared or flagged, that some model has not been tested against."""
        verdicts = []
        for name, models in self._lacking().items():
            why = "flagged by the audit" if name in self.flagged else "declared a confound"
            who = "no model has been" if len(models) == len(self.models) else f"{listed(models, 'or')} has not been"
            text = f"Untested: {variable_name(name)} was {why}, and {who} tested against it."
            verdicts.append(Verdict(text, "warning"))
        return verdicts

    def conclusion(self) -> Verdict:
        tests, chance = self._tests(), self.chance.set_index("model")
        if not (chance.q_value <= ALPHA).any():
            return self._no_evidence(f"{self._none_is} shown to beat chance")
        if len(rows := tests[tests.verdict == "inseparable"]):
            row = rows.iloc[0]
            return self._no_evidence(f"{self._differ(row)}, and this cohort cannot separate the two")
        faults = {model: fault for model in self.models if (fault := self._fault(model, tests, chance))}
        if len(faults) == len(self.models):
            causes = list(dict.fromkeys(faults.values()))
            return self._no_evidence(f"{self._none_is} shown {causes[0] if len(causes) == 1 else self._everything}")
        sound = [model for model in self.models if model not in faults]
        if lacking := [name for name, models in self._lacking().items() if set(models) & set(sound)]:
            who = "not every model has been" if set(lacking) & set(tests.confound) else "no model has been"
            return self._no_evidence(f"{who} tested against {_named(lacking, 'or')}", "not yet")
        # Picking the models that pass is a search, so their worst p-values are corrected for the number of models.
        worst = (
            tests.groupby("model")[["p_value", "together_p_value"]].max().join(chance.p_value.rename("c"), how="right")
        )
        corrected = pd.Series(benjamini_hochberg(worst.max(axis=1)), worst.index)
        if not (sound := [model for model in sound if corrected[model] <= ALPHA]):
            return self._no_evidence(f"allowing for their number, no model is shown {self._everything}")
        claim = self._claim(sound, tests)
        faults |= {model: self._everything for model in self.models if model not in (*sound, *faults)}
        if faults:
            model, fault = next(iter(faults.items()))
            others = f" ({len(faults) - 1} more also fall{'s' * (len(faults) == 2)} short)" * (len(faults) > 1)
            return Verdict(f"The evidence is mixed: {model} is not shown {fault}{others}, while {claim}.", "warning")
        if self.doubted:
            return Verdict(f"The evidence is mixed: a control for confounds gives a warning, while {claim}.", "warning")
        cleared = set(tests.verdict) - {"constant"} == {"passed"}
        return Verdict(f"In this {'simulated ' * self.simulated}cohort, {claim}.", "good" if cleared else "neutral")

    @property
    def _none_is(self) -> str:
        return "no model is" if len(self.models) > 1 else "the model is not"

    @property
    def _everything(self) -> str:
        return "both to beat chance and to predict beyond every confound"

    def _tests(self) -> pd.DataFrame:
        tests = self.tests.reindex(columns=_COLUMNS).astype({"p_value": float, "together_p_value": float})
        return tests[tests.verdict.notna() & tests.model.isin(list(self.models))]

    def _lacking(self) -> dict[str, list[str]]:
        tests = self._tests()
        tested = set(zip(tests.model, tests.confound, strict=True))
        lacking = {name: [m for m in self.models if (m, name) not in tested] for name in self.confounds}
        return {name: models for name, models in lacking.items() if models or not self.models}

    def _fault(self, model: str, tests: pd.DataFrame, chance: pd.DataFrame) -> str | None:
        """Completes "The model is not shown ..."."""
        own = tests[(tests.model == model) & (tests.verdict != "constant")]
        if not chance.q_value[model] <= ALPHA:
            return "to beat chance"
        if len(failed := own[own.verdict == "not_shown"]):
            classes = failed.weakest_class.dropna().unique()
            which = f" the class {classes[0]}" if len(classes) == 1 else " every class" * bool(len(classes))
            return f"to predict{which} beyond {_named(failed.confound.unique(), 'or')}"
        if own.together_verdict.isin(["not_shown", "inseparable"]).any():
            return f"to predict beyond {_named(own.confound.unique())} together"
        return None

    def _claim(self, models: Sequence[str], tests: pd.DataFrame) -> str:
        own = tests[tests.model.isin(models)]
        passed, signs = (own.confound[own.verdict == v].unique() for v in ("passed", "passed_as_measured"))
        names = [f"{m} ({'; '.join(self.models[m])})" if self.models[m] else m for m in models]
        claim = f"{listed(names)} predict{'s' * (len(models) == 1)} {self.target.spoken} better than chance"
        if len(passed):
            claim += f" and beyond {_named(passed)}"
        if len(signs):
            return f"{claim}, but a difference in the recording set-up ({_named(signs)}) is not ruled out"
        reason = "those named do not vary" if len(own) else "the audit flagged none"
        return claim if len(passed) else f"{claim}, but no confound was tested, since {reason}"

    def _no_evidence(self, reason: str, degree: str = "no") -> Verdict:
        condition = self.target.classes[1] if self._has_controls else ""
        named = condition.casefold() not in _NO_CONDITION and self.target.class_name(condition) == condition
        claim = f"detects {condition}" if named else f"predicts {self.target.spoken}"
        return Verdict(f"These scores are {degree} evidence that EEG {claim}: {reason}.", "warning")

    @property
    def _has_controls(self) -> bool:
        return self.target.is_binary and is_control(self.target.classes[0])

    def _differ(self, row: pd.Series) -> str:
        if pd.notna(row.weakest_class):
            groups = f"the class {row.weakest_class} and the others"
        elif self.target.is_regression:
            groups = f"subjects with high and low {self.target.spoken}"
        else:
            groups = "patients and controls" if self._has_controls else "the two classes"
        name = variable_name(row.confound)
        difference = MEASURED.get(row.confound, f"differ in {name}")
        return f"{groups} {difference if row.confound in self.flagged else f'are seldom alike in {name}'}"


def _named(confounds: Iterable[str], conjunction: str = "and") -> str:
    return listed(map(variable_name, confounds), conjunction)
