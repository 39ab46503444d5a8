"""What the tests and controls for confounds found, in words."""

import numpy as np
import pandas as pd

from eegdx.core.figures import CHANCE, new_figure
from eegdx.core.findings import Block, Finding, Plot, Section, Table, Verdict
from eegdx.core.words import capitalised, counted, listed, p_text, with_p
from eegdx.data.target import Target
from eegdx.data.variables import variable_name, why_no_proof
from eegdx.evaluation.metrics.table import METRICS, metric_name, score_above_chance
from eegdx.report.sections.chance import describe_tests
from eegdx.results.confounds import PASSED, ConfoundFinding, ConfoundTests, ControlFinding, GapFinding
from eegdx.results.tables import Results

TITLE = "Is it the target or a confound?"
_SHOWN = ("model", "confound", "verdict", "score", "confound_only", "within_strata", "p_value", "test")


def confound_verdicts(tests: ConfoundTests) -> list[Verdict]:
    """Those that failed come first."""
    ordered = sorted(tests.findings, key=lambda finding: finding.standing != "failed")
    return [
        _verdict(finding, tests) if isinstance(finding, ConfoundFinding) else _joint_verdict(finding, tests)
        for finding in ordered
    ]


def untested_verdicts(results: Results) -> list[Verdict]:
    """For the confounds, declared or flagged, that some model has not been tested against."""
    verdicts = []
    for name, models in results.untested.items():
        why = "flagged by the audit" if name in set(results.audit.flagged.variable) else "declared a confound"
        who = "no model has been" if len(models) == len(results.models) else f"{listed(models, 'or')} has not been"
        verdicts.append(Verdict(f"Untested: {variable_name(name)} was {why}, and {who} tested against it.", "warning"))
    return verdicts


def confound_section(tests: ConfoundTests) -> Section:
    table, together = tests.table, tests.together
    overall, within = metric_name(table.metric.iloc[0]), metric_name(table.within_metric.iloc[0])
    caption = (
        f"The column “score” is the model's {overall}, and “confound only” is that of the confound alone. “Within "
        f"strata” is the model's {within} among subjects who are alike in the confound, and p tests it against chance. "
        "Mixed subjects are those who share a stratum with someone of another label, and only they inform the test."
    )
    shown = [*_SHOWN, "mixed_subjects"]
    if len(tests.target.classes) > 2:
        caption += " Each class is tested against the rest, and the figures within strata are the weakest one's."
        shown.insert(3, "weakest_class")
    blocks: list[Block] = [
        *confound_verdicts(tests),
        Table("confounds", caption, table, 60, [*shown, "lacking_confound"]),
        _plot(table, tests.target),
    ]
    if len(together):
        caption = "The models that predict beyond each confound, among subjects who are alike in all of them."
        blocks.append(Table("together", caption, together, columns=[name for name in shown if name in together]))
    methods = (
        f"Prediction beyond {listed(map(variable_name, table.confound.unique()))} was tested by permuting labels "
        f"within strata (categories, or blocks of {tests.neighbours} neighbouring values, with the predictions' "
        f"remaining slope on the confound removed), with the {within} within strata as the statistic. "
    )
    return Section(TITLE, "confounds", blocks, (methods + describe_tests(table)).strip())


def control_verdict(finding: ControlFinding, cohort_size: int, noun: str) -> Verdict:
    [confound] = finding.names
    name, scores, parts = variable_name(confound), finding.scores, []
    if finding.too_few_matched is not None:
        left = f"{finding.too_few_matched} of {cohort_size} {noun}s"
        parts.append(f"Matching on {name} leaves {left}, too few to train on.")
    if scores is None:
        who = "Too few" if finding.compares_few else "No"
        return finding.worded(*parts, f"{who} subjects with different labels are alike in {name}.")
    changes = listed(f"{scores.before[model]:.2f} to {score:.2f} for {model}" for model, score in scores.after.items())
    start = f"Matched on {name}" if scores.is_matched else f"Within strata of {name}"
    parts.append(f"{start} ({scores.subjects} {noun}s), {metric_name(scores.metric)} goes from {changes}.")
    if not METRICS[scores.metric].has_fixed_chance:
        verb = "is" if scores.chance_before == scores.chance_after else f"goes from {scores.chance_before:.2f} to"
        parts.append(f"Chance {verb} {scores.chance_after:.2f}.")
    if not scores.is_matched:
        return finding.worded(*parts)
    if scores.not_run:
        parts.append(f"This was not run for {listed(scores.not_run)}.")
    if scores.above_chance:
        parts.append(f"Still above chance: {listed(scores.above_chance)}.")
    if fallen := [model for model in scores.after if model not in scores.above_chance]:
        parts.append(f"The 95% interval reaches down to chance for {listed(fallen)}.")
    elif finding.is_sign:
        parts.append(why_no_proof(confound))
    elif scores.fewer_classes:
        parts.append(f"That holds for the {scores.fewer_classes} classes that could be matched.")
    return finding.worded(*parts)


def gap_verdict(finding: GapFinding) -> Verdict:
    name = variable_name(finding.names[0])
    models = listed(f"{model} (r = {r:.2f}, {p_text(p)})" for model, (r, p) in finding.correlations.items())
    return finding.worded(f"Classes that differ more in {name} are easier to tell apart for {models}.")


def _verdict(finding: ConfoundFinding, tests: ConfoundTests) -> Verdict:
    rows = tests.table[tests.table.confound == finding.names[0]]
    first, target, noun = rows.iloc[0], tests.target.spoken, tests.noun
    name = variable_name(first.confound)
    if first.verdict == "constant":
        return finding.worded(f"Every subject has the same {name}, so it cannot explain any result in this cohort.")
    if first.lacking_confound == first.subjects:
        return finding.worded(f"No tested subject has a value for {name}, so it cannot be ruled out.")
    alone = score_above_chance(first.metric, first.confound_only)
    parts = [f"Predicting {target} from {name} alone {f'gives {alone}' if alone else 'does no better than chance'}."]
    if first.separable:
        parts += _beyond(finding, rows)
    else:
        count = f"Only {first.mixed_subjects}" if first.mixed_subjects else "None"
        start = f"For the class {first.weakest_class}, {count.lower()}" if pd.notna(first.weakest_class) else count
        parts.append(
            f"{start} of {first.subjects} {noun}s can be compared at equal {name}, so this cohort cannot show whether "
            f"a model reads {target} or {name}."
        )
    if first.lacking_confound:
        parts.append(f"The test leaves out {counted(first.lacking_confound, noun)} with no value for {name}.")
    return finding.worded(*parts)


def _beyond(finding: ConfoundFinding, rows: pd.DataFrame) -> list[str]:
    [confound] = finding.names
    name, sentences = variable_name(confound), []
    passed, failed = rows[rows.verdict.isin(PASSED)], rows[~rows.verdict.isin(PASSED)]
    if len(failed):
        sentences.append(f"{_with_p(failed)} {'is' if len(failed) == 1 else 'are'} not shown to predict beyond {name}.")
    if passed.empty:
        return sentences
    is_sign = "passed_as_measured" in set(passed.verdict)
    claim = f"{_with_p(passed)} {'predicts' if len(passed) == 1 else 'predict'} beyond {name}"
    if is_sign:
        claim += " as measured"
    if not finding.survives_correction:
        claim += f", though not after allowing for {len(rows)} models"
    sentences.append(f"{claim}.")
    if is_sign:
        sentences.append(why_no_proof(confound))
    return sentences


def _joint_verdict(finding: Finding, tests: ConfoundTests) -> Verdict:
    failed = tests.together[~tests.together.verdict.isin(PASSED)]
    first, names = failed.iloc[0], listed(map(variable_name, finding.names))
    rest = f"and no evidence is left for {_with_p(failed)}" if first.separable else "too few to judge by"
    compared = f"{first.mixed_subjects} {tests.noun}s can be compared"
    return finding.worded(f"With {names} held alike together, {compared}, {rest}.")


def _with_p(rows: pd.DataFrame) -> str:
    return with_p(
        rows.model, rows.p_value, [f" in its weakest class, {c}" if pd.notna(c) else "" for c in rows.weakest_class]
    )


def _plot(table: pd.DataFrame, target: Target) -> Plot:
    confounds, models = table.confound.unique(), table.model.unique()
    metric = table.within_metric.iloc[0]
    figure, axes = new_figure(len(confounds), size=(4.0, 1.3 + 0.35 * len(models)))
    for ax, name in zip(axes, confounds, strict=True):
        rows, places = table[table.confound == name], np.arange(len(models))
        ax.hlines(places, rows.within_low, rows.within_high, color="0.6")
        ax.plot(rows.within_strata, places, "o")
        ax.axvline(METRICS[metric].chance_among(), **CHANCE)
        ax.set_yticks(places, models)
        ax.set(xlim=(-1.02 if target.is_regression else -0.02, 1.02), ylim=(len(models) - 0.5, -0.5))
        ax.set_title(capitalised(variable_name(name)))
        ax.set_xlabel(f"{metric_name(metric)} within strata")
    caption = "Each model's metric among subjects who are alike in the confound, with 95% intervals and chance."
    return Plot(
        "within_strata", caption, figure, table[["model", "confound", "within_strata", "within_low", "within_high"]]
    )
