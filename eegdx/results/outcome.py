"""How far the evidence for a set of models goes. The weakest result decides."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from eegdx.core.numbers import benjamini_hochberg
from eegdx.evaluation.codes import ALPHA

Kind = Literal[
    "unfinished", "one_label", "chance", "inseparable", "no_model", "untested", "search", "mixed", "doubted", "holds"
]
_COLUMNS = ["model", "confound", "verdict", "p_value", "weakest_class", "together_verdict", "together_p_value"]


@dataclass(frozen=True)
class Fault:
    """The test that a model did not pass. `search` is the correction for the number of models."""

    test: Literal["chance", "confound", "together", "search"]
    confounds: Sequence[str] = ()
    classes: Sequence[str] = ()


@dataclass(frozen=True)
class Outcome:
    kind: Kind
    sound: Sequence[str] = ()
    faults: Mapping[str, Fault] = field(default_factory=dict)
    confounds: Sequence[str] = ()
    """Those that are inseparable, or untested."""
    weakest_class: str | None = None
    guessing: Sequence[str] = ()
    """In another lab: the models whose predicted classes or values are no better than a guess."""


def judged_tests(tests: pd.DataFrame, models: Collection[str]) -> pd.DataFrame:
    """These models' rows of `confounds.csv`. A user's own analysis may leave out any column."""
    tests = tests.reindex(columns=_COLUMNS).astype({"p_value": float, "together_p_value": float})
    return tests[tests.verdict.notna() & tests.model.isin(list(models))]


def judge(chance: pd.DataFrame, tests: pd.DataFrame, untested: Mapping[str, Sequence[str]], doubted: bool) -> Outcome:
    """`untested` gives, by confound, the models that lack its test. `doubted` is whether any other control failed."""
    chance = chance.set_index("model")
    beats_chance = chance.q_value <= ALPHA
    if not beats_chance.any():
        return Outcome("chance")
    inseparable = tests[tests.verdict == "inseparable"]
    if len(inseparable):
        first = inseparable.iloc[0]
        weakest = first.weakest_class if pd.notna(first.weakest_class) else None
        return Outcome("inseparable", confounds=[first.confound], weakest_class=weakest)
    faults = {}
    for model in chance.index:
        if fault := _fault(tests[tests.model == model]) if beats_chance[model] else Fault("chance"):
            faults[model] = fault
    faultless = [model for model in chance.index if model not in faults]
    if not faultless:
        return Outcome("no_model", faults=faults)
    if lacking := [name for name, models in untested.items() if set(models) & set(faultless)]:
        return Outcome("untested", confounds=lacking)
    # Picking the models that pass is a search, so their worst p-values are corrected for the number of models.
    against_confounds = tests.groupby("model")[["p_value", "together_p_value"]].max()
    worst = against_confounds.join(chance.p_value.rename("chance"), how="right").max(axis=1)
    corrected = pd.Series(benjamini_hochberg(worst), worst.index)
    sound = [model for model in faultless if corrected[model] <= ALPHA]
    if not sound:
        return Outcome("search")
    faults |= {model: Fault("search") for model in faultless if model not in sound}
    if faults:
        return Outcome("mixed", sound, faults)
    return Outcome("doubted" if doubted else "holds", sound)


def _fault(tests: pd.DataFrame) -> Fault | None:
    tests = tests[tests.verdict != "constant"]
    failed = tests[tests.verdict == "not_shown"]
    if len(failed):
        return Fault("confound", list(failed.confound.unique()), list(failed.weakest_class.dropna().unique()))
    if tests.together_verdict.isin(["not_shown", "inseparable"]).any():
        return Fault("together", list(tests.confound.unique()))
    return None
