"""The tests against chance in words."""

import pandas as pd

from eegdx.core.findings import Table, Verdict
from eegdx.core.words import listed, with_p
from eegdx.evaluation.codes import ALPHA, FIXED, FLIPPED, REFITTED, WIDENED
from eegdx.results.tables import Results


def chance_verdict(table: pd.DataFrame, tested: int | None = None) -> Verdict:
    """Never a good one, since a model that reads a confound beats chance too. `tested` is how many were in all."""
    tested = tested or len(table)
    passed = table.q_value <= ALPHA
    parts = [
        f"{claim}: {with_p(rows.model, rows.p_value)}."
        for claim, rows in (("Better than chance", table[passed]), ("Not shown to beat chance", table[~passed]))
        if len(rows)
    ]
    if tested > 1:
        parts.append(f"This allows for having tested {tested} models.")
    return Verdict(" ".join(parts), "neutral" if passed.any() else "warning")


def secondary_chance(results: Results) -> list[Verdict]:
    """For a summary. It leaves out the graded model, of which the conclusion speaks by a test of its own."""
    table = results.chance
    if table.empty:
        return []
    others = table[table.model != results.conclusion.model] if results.conclusion else table
    if others.empty:
        return []
    verdict = chance_verdict(others, tested=len(table))
    return [Verdict(f"Secondary models. {verdict.text}") if results.conclusion else verdict]


def chance_block(chance: pd.DataFrame) -> Table:
    """`chance` is `chance.csv`."""
    caption = "Each model against shuffled labels. q is the p-value after correcting for the number of models."
    return Table("chance", caption, chance, rows=40)


def describe_tests(table: pd.DataFrame) -> str:
    """For the methods paragraph: which test ran for which model."""
    how = {
        REFITTED: "the whole pipeline was refitted for each, in the study's own folds",
        FIXED: "the test subjects' predictions were held fixed",
        WIDENED: (
            "the out-of-fold predictions were held fixed, and the null's variance doubled since folds share subjects"
        ),
        FLIPPED: "the predictions were held fixed, and the sign of each group's or person's share of the statistic was "
        "drawn anew, since their rows lie in different strata",
    }
    sentences = []
    for test in how:
        rows = table[table.test == test]
        if rows.empty:
            continue
        least, most = rows.permutations.min(), rows.permutations.max()
        count = most if least == most else f"{least} to {most}"
        sentences.append(f"For {listed(rows.model.unique())}, there were {count} permutations and {how[test]}.")
    return " ".join(sentences)
