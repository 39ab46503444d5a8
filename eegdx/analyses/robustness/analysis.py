"""The analysis `robustness`: its settings and its section."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from eegdx.analyses.analysis import Analysis, TrainedStudy
from eegdx.analyses.models import chosen_models
from eegdx.analyses.robustness.repeats import Repeat, repeat
from eegdx.analyses.robustness.results import STUDY, lost_columns, robustness_figure, robustness_table
from eegdx.analyses.robustness.variants import Variant, variants_of
from eegdx.core.errors import UserError
from eegdx.core.findings import Block, Plot, Section, Table, Text, Verdict
from eegdx.core.io.csv import write_csv
from eegdx.core.progress import log
from eegdx.core.small_cells import WHY_WITHHELD
from eegdx.core.words import counted, first_few
from eegdx.data.cleaning import Cleaning
from eegdx.data.dataset import Dataset
from eegdx.evaluation.metrics import metric_name
from eegdx.learning import Learner

_TITLE = "Does it depend on the cleaning?"
_CAUTION = (
    "The study's own cleaning remains its result, and the grade rests on it alone. Some variant will come out higher "
    "by luck, so to report that one instead would overstate the model. The variants share their people, so their "
    "agreement is no replication, and a confound can survive them all."
)
_LOST_COLUMNS = ["variant", "subject", "observation", "label", "condition", "session", "reason"]


@dataclass(frozen=True, kw_only=True)
class Robustness(Analysis):
    """Trains the primary model again under other reasonable cleanings, on the same people and folds.

    The standard variants are `reference`, `strict_rejection`, `no_rejection`, `band_bottom`, `band_top`,
    `epoch_length`, `ica` and `equal_duration`. Each changes one choice of the study's own cleaning. None of them
    changes the grade.
    """

    follows_primary: ClassVar[bool] = True

    model: str | None = None
    """The model to repeat. By default, the primary one."""
    variants: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    """Variants of your own, by name: settings to lay over the study's `cleaning`, as in `notch: {notch: [50]}`.
    A standard variant's name replaces that variant, or with null leaves it out."""

    def __post_init__(self) -> None:
        for name, settings in self.variants.items():
            if name == STUDY:
                raise UserError(f"A variant is named {STUDY}, like the row of the study's own cleaning. Rename it.")
            if settings is not None:
                _check_variant(name, settings)

    def check(self, data: Dataset, learners: Mapping[str, Learner], confounds: Sequence[str]) -> None:
        chosen_models([self.model] if self.model else [], learners)

    def run(self, study: TrainedStudy, folder: Path) -> Section:
        [model, *_] = chosen_models([self.model or study.primary or ""], study.learners)
        repeats = {}
        for name, variant in variants_of(study.cleaning, study.data, self.variants).items():
            log.info("Variant %s: %s", name, variant.obstacle or variant.as_config)
            repeats[name] = repeat(study, model, variant)
        # Ids stay out of the section, since even a list of pseudonyms would give the small counts away.
        write_csv(folder / "lost.csv", _lost_table(repeats))
        table = robustness_table(study, model, repeats)
        has_failed = any(result.has_failed for result in repeats.values())
        return Section(_TITLE, "performance", _blocks(table, study.data), _methods(table), provisional=has_failed)


def _check_variant(name: str, settings: Mapping[str, Any]) -> None:
    if not settings:
        raise UserError(f"The variant {name} changes nothing. Give it settings of cleaning, as in {{band: [1, 30]}}.")
    try:
        Variant(name, settings).over(Cleaning(min_epochs=1))
    except UserError as error:
        raise UserError(f"In the variant {name}, {error}") from error


def _lost_table(repeats: Mapping[str, Repeat]) -> pd.DataFrame:
    tables = [result.lost.assign(variant=name) for name, result in repeats.items() if result.lost is not None]
    lost = pd.concat(tables) if tables else pd.DataFrame(columns=_LOST_COLUMNS).drop(columns="observation")
    return lost[[column for column in _LOST_COLUMNS if column in lost]]


def _blocks(table: pd.DataFrame, data: Dataset) -> list[Block]:
    noun, by_class = data.grouping.noun, lost_columns(data)
    caption = (
        f"Each cleaning's {metric_name(table.metric[0])}, with its 95% interval and the {noun}s who are lost. The "
        f"difference is from the study's own model on the {noun}s who remain."
    )
    if table[table.value.notna()].iloc[1:][["difference", *by_class]].isna().any(axis=None):
        caption += f" {WHY_WITHHELD}"
    shown = ["change", "value", "low", "high", "difference", "difference_low", "difference_high", "lost"]
    if table.lost.sum():
        shown += by_class
    notes = [Text(f"{row.change}: not run. {row.note}") for row in table.itertuples() if row.note]
    drawn = "The same folds under each cleaning, with 95% intervals. The solid line is the study's, the dotted chance."
    return [
        Verdict(_finding(table)),
        Plot("variants", drawn, robustness_figure(table), table[["variant", "change", "value", "low", "high", "lost"]]),
        Table("robustness", caption, table, len(table), shown, folded=False),
        *notes,
        Text(_CAUTION),
    ]


def _finding(table: pd.DataFrame) -> str:
    study, others = table.iloc[0], table.iloc[1:].dropna(subset="value")
    if others.empty:
        return "No other cleaning could be run."
    least, most = f"{others.value.min():z.2f}", f"{others.value.max():z.2f}"
    span = least if least == most else f"{least} to {most}"
    text = (
        f"Under {counted(len(others), 'other cleaning')}, the {metric_name(study.metric)} of {study.model} is {span}, "
        f"against the study's {study.value:z.2f}."
    )
    if not study.low > study.chance:
        text += " The study's own interval reaches down to chance."
    weak = others.variant[~(others.low > others.chance)]
    if weak.empty:
        return f"{text} Each variant's interval lies above chance."
    if len(weak) == len(others):
        return f"{text} No variant's interval lies above chance."
    return f"{text} The interval reaches down to chance under {first_few(weak, 4)}."


def _methods(table: pd.DataFrame) -> str:
    changes = table.iloc[1:].dropna(subset="value").change
    if changes.empty:
        return ""
    return (
        f"The model “{table.model[0]}” was trained again in the same folds under {counted(len(changes), 'variant')} of "
        f"the cleaning ({'; '.join(changes)}). Subjects who were left without usable recordings dropped out of their "
        "folds. No variant was chosen by its result."
    )
