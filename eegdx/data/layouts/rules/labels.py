"""From the target's column to a task, classes and labels."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from eegdx.core.errors import UserError
from eegdx.core.words import quoted
from eegdx.data.layouts.rules.selection import holds
from eegdx.data.settings import DataSettings, Value
from eegdx.data.tables.sheet import column_key
from eegdx.data.tables.values import FEW, as_numbers, as_text, interpret, refuse_unread, value_key, value_text
from eegdx.data.target import Target

MAX_CLASSES = 50
CONTROL_NAMES = (
    *("control", "controls", "ctl", "ctrl", "con", "h", "hc", "healthy", "healthy control", "healthy controls"),
    *("normal", "nc", "cn", "td", "none", "no", "false", "negative"),
)


def target_values(cells: pd.Series, settings: DataSettings) -> pd.Series:
    """Floats or text, with NaN for missing."""
    if settings.task == "regression" or settings.extremes:
        numbers = as_numbers(cells)
        refuse_unread(cells, numbers, "For classes, leave data.task and data.extremes unset.")
        return numbers
    text = as_text(cells, named_classes(settings))
    if settings.positive is not None and text.nunique() == 1:
        # Beside the one class that is named as positive, `NA` can only be the other.
        text = as_text(cells, ("NA", "-"))
    if is_categorical(settings.target, settings):
        return text
    if settings.task or settings.merged or text.nunique() == 2:
        # Codes such as 0, 1.0 and NA are still numbers; one word among them makes them all text.
        numbers = as_numbers(cells)
        return numbers if numbers.count() == text.count() and numbers.nunique() > 1 else text
    values = interpret(cells, "If these are classes, set data.task to classification.")
    return values if values.dtype == float else text


def named_classes(settings: DataSettings) -> list[Value]:
    """The class names that the config mentions. `NA` or `-` is read as a class only if it is among them."""
    rules = [rule for name, rule in settings.select.items() if column_key(name) == column_key(settings.target)]
    named = [*rules, *settings.merged.values(), settings.positive]
    return [value for each in named if each is not None for value in (each if isinstance(each, tuple) else (each,))]


def is_categorical(column: str, settings: DataSettings) -> bool:
    return column_key(column) in map(column_key, settings.categorical)


def merged(values: pd.Series, all_cells: pd.Series, settings: DataSettings) -> pd.Series:
    if not settings.merged:
        return values
    classes: dict[Hashable, str] = {value_key(name): name for name in settings.merged}
    gathered: dict[Hashable, str] = {}
    for name, members in settings.merged.items():
        for member in members:
            holds(all_cells, member, f"data.merge.{name}")
            if (other := gathered.setdefault(value_key(member), name)) != name:
                raise UserError(f"data.merge puts {member!r} in both {other!r} and {name!r}. Keep it in one.")
    classes |= gathered
    return values.map(lambda value: classes.get(value_key(value), value_text(value)), na_action="ignore").astype(object)


def refuse_conflicts(values: pd.Series, owners: Sequence[Hashable], subjects: Sequence[str], remedy: str) -> None:
    first: dict[Hashable, tuple[Hashable, object]] = {}
    for (place, value), owner, subject in zip(values.items(), owners, subjects, strict=True):
        if pd.notna(value) and (earlier := first.setdefault(owner, (place, value)))[1] != value:
            raise UserError(
                f"Subject {subject!r} has different labels: {values.name!r} is {value_text(earlier[1])!r} in "
                f"{earlier[0]} and {value_text(value)!r} in {place}. {remedy}"
            )


def cut_offs(values: pd.Series, quantiles: tuple[float, float]) -> tuple[float, float]:
    low, high = values.quantile(list(quantiles))
    if low == high and quantiles[0] < quantiles[1]:
        raise UserError(
            f"data.extremes is {list(quantiles)}, but both quantiles of {values.name!r} are {low:g}, "
            "since many subjects share that value. Set quantiles that lie further apart."
        )
    return low, high


def extremes(values: pd.Series, cuts: tuple[float, float]) -> pd.Series:
    """`low` up to the first cut-off, `high` from the second, and NaN between."""
    low, high = cuts
    return pd.Series(np.nan, values.index, object, values.name).mask(values >= high, "high").mask(values <= low, "low")


def class_names(
    cells: pd.Series, target: Target, cuts: tuple[float, float] | None, settings: DataSettings
) -> list[str]:
    """The class of each excluded row.

    A value outside the study's classes stays as it is, and a missing one gives ''.
    """
    if cuts:
        return list(extremes(as_numbers(cells), cuts).fillna(""))
    names = {value_key(member): name for name, members in settings.merged.items() for member in members}
    names |= {value_key(name): name for name in target.classes}
    return [names.get(value_key(cell), cell) for cell in as_text(cells, named_classes(settings)).fillna("")]


def is_control(name: str) -> bool:
    return column_key(name).rstrip(".,; ") in CONTROL_NAMES


def control_class(target: Target) -> str | None:
    """The one class whose name says that it holds the controls."""
    names = ["0"] if target.classes == ("0", "1") else [name for name in target.classes if is_control(name)]
    return names[0] if len(names) == 1 else None


def encode(values: pd.Series, settings: DataSettings) -> tuple[Target, pd.Series]:
    """Work out the task and classes from one value for each subject, and encode the values as labels."""
    name, distinct = settings.target, sorted(set(values))
    if len(distinct) < 2:
        raise UserError(
            f"{name!r} is {value_text(distinct[0])!r} for all {len(values)} subjects who can be used, so there is "
            "only one class and nothing to predict. Check data.target, data.select and data.conditions."
        )
    numeric = values.dtype == float
    if settings.task == "regression" or (numeric and not settings.task and len(distinct) > 2):
        if not settings.task and len(distinct) <= FEW and all(value.is_integer() for value in distinct):
            raise UserError(
                f"{name!r} holds the whole numbers {', '.join(map(value_text, distinct))}, which could be codes for "
                "classes or a rating. Set data.task to classification or regression."
            )
        return Target(name, "regression"), values.astype(float).rename(name)
    if len(distinct) > MAX_CLASSES:
        raise UserError(
            f"{name!r} has {len(distinct)} classes, such as {quoted(distinct, 3)}, and the limit is {MAX_CLASSES}. "
            "Check data.target, or choose classes with data.select or data.merge."
        )
    classes = _ordered([value_text(value) for value in distinct], settings)
    return Target(name, "classification", classes), values.map(lambda v: classes.index(value_text(v))).astype(
        int
    ).rename(name)


def _ordered(classes: list[str], settings: DataSettings) -> tuple[str, ...]:
    """Order the classes. With two, the positive one comes second. With more, the controls come first."""
    positive = settings.positive
    if settings.extremes and value_key(positive) not in ("low", "high"):
        positive = "high"
    if positive is not None:
        if not any(_is(name, positive) for name in classes):
            raise UserError(
                f"data.positive is {str(positive)!r}, but the classes are {quoted(classes)}. Set one of them."
            )
        if len(classes) == 2:
            return tuple(sorted(classes, key=lambda name: _is(name, positive)))
    controls = ["0"] if classes == ["0", "1"] else [name for name in classes if is_control(name)]
    if len(classes) == 2 and len(controls) != 1:
        raise UserError(
            f"{settings.target!r} has the classes {quoted(classes)}, and their names do not tell which is the positive "
            "one (usually the patients). Set data.positive to one of them."
        )
    return tuple(sorted(classes, key=lambda name: name not in controls))


def _is(name: str, value: Value) -> bool:
    return value_key(name) == value_key(value)
