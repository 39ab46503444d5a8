"""The models beside what age and sex predict without the EEG."""

from collections.abc import Mapping, Sequence

import pandas as pd

from eegdx.core.findings import Block, Section, Table, Text
from eegdx.core.words import listed
from eegdx.data.target import Target
from eegdx.evaluation.codes import ALPHA
from eegdx.evaluation.metrics.table import metric_name, metric_title
from eegdx.report.headline import Headline, headline_rows, with_interval
from eegdx.report.sections.clinical import caveat_blocks
from eegdx.results.tables import REFERENCES


def reference_rows(added: pd.DataFrame, target: Target) -> list[Headline]:
    """`added` is `added_value.csv`, which starts with the reference."""
    name = added.model.iloc[0]
    caveats = ["no better than a guess"] if _is_useless(added) else []
    return headline_rows(added[added.model == name].assign(level="subject"), target, {name: caveats})


def added_value_section(added: pd.DataFrame, target: Target, caveats: Mapping[str, Sequence[str]]) -> Section:
    reference = added.model.iloc[0]
    [inputs] = [listed(roles) for roles, name in REFERENCES.items() if name == reference]
    models = added[added.model != reference]
    metric = models.metric.iloc[0]
    rows = added[added.metric == metric]
    table = pd.DataFrame(
        {
            "Model": rows.model,
            metric_title(metric): [*map(with_interval, rows.value, rows.low, rows.high)],
            "Gain": [*map(with_interval, rows.gain, rows.gain_low, rows.gain_high)],
            "p, allowing for the number of models": rows.p_holm,
        }
    )
    better = models.p_holm <= ALPHA
    claims = {f"Better than {inputs} alone": models[better], f"Not shown to beat {inputs} alone": models[~better]}
    caption = (
        f"{metric_title(metric)} on the same folds, with 95% intervals. The gain is over the first row or over a "
        "guess, whichever is better."
    )
    if _is_useless(added):
        caption += " Cross-validation often puts a useless predictor below chance, above all in a matched cohort."
    blocks: list[Block] = [
        Text(
            f"A person's {inputs} can be known without an EEG, so an EEG is worth recording only if it predicts "
            "better. " + " ".join(f"{claim}: {listed(named.model)}." for claim, named in claims.items() if len(named))
        ),
        Table("added_value", caption, table, rows=len(table)),
        Text(
            "In a small cohort even a large gain is often not shown. A gain does not prove that a model detects the "
            f"illness, and a model without a gain may still capture something that {inputs} cannot tell. The tests "
            "against confounds address that question."
        ),
    ]
    kind = "Bayesian ridge regression" if target.is_regression else "class-weighted, penalised logistic regression"
    methods = (
        f"As a reference, a {kind} on {inputs}, with second-degree terms, was fitted in the same folds. Each model's "
        f"{metric_name(metric)} was compared with it and with a constant guess by a paired bootstrap, "
        "with Holm's correction over models."
    )
    return Section("What EEG adds", "performance", [*blocks, *caveat_blocks(caveats)], methods)


def _is_useless(added: pd.DataFrame) -> bool:
    """The table's first row is the reference's AUC or R²."""
    return bool(added.value.iloc[0] <= added.chance.iloc[0])
