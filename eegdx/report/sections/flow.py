"""From the files that were found to the subjects who were used, by class and reason."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd

from eegdx.core.figures import Axes, Figure, blank_figure
from eegdx.core.findings import Block, Plot, Table
from eegdx.core.small_cells import WHY_WITHHELD, small_groups
from eegdx.core.words import counted
from eegdx.data.review.record import REASON
from eegdx.data.target import Target

_EVERYONE = "all"
_MOST_REASONS = 6
_OTHERS = "Other reasons, which the table of exclusions gives."
_PARTICULARS = re.compile(r"\([^)]*\)|\d+(\.\d+)?")
_FOLLOWS = "has no usable recording of the condition"
_WIDTH, _INDENT, _LINE, _GAP, _LETTER = 4.8, 0.7, 0.17, 0.16, 0.074
"""In inches."""


def classes_of(recordings: pd.DataFrame, target: Target) -> pd.Series:
    """What each row of `recordings.csv` counts under. A label that is no class could be any text of the table."""
    if target.is_regression or "label" not in recordings:
        return pd.Series(_EVERYONE, recordings.index)
    names = recordings.label.map({name: target.class_name(name) for name in target.classes}).astype(object)
    return names.fillna(recordings.label.isna().map({True: "no label", False: "other classes"}))


def has_small_losses(excluded: pd.DataFrame) -> bool:
    """Whether counting these rows by their `group` would give the class of a few people."""
    known = excluded.dropna(subset="subject")
    return bool(set(small_groups(known.subject, known.group)) - {_EVERYONE})


def flow_blocks(recordings: pd.DataFrame, target: Target) -> list[Block]:
    """A lost subject counts under one reason, so that the subjects add up as the recordings do."""
    rows = recordings.assign(group=classes_of(recordings, target), is_file=recordings.path.fillna("") != "")
    used, excluded = rows[rows.status == "used"], rows[rows.status == "excluded"]
    excluded = excluded.assign(kind=_kinds(excluded.reason.astype(str)))
    lost = excluded[excluded.subject.notna() & ~excluded.subject.isin(used.subject)]
    lost = lost.sort_values("kind", key=lambda kinds: kinds.str.contains(_FOLLOWS), kind="stable")
    lost = lost.drop_duplicates("subject")
    everyone = pd.concat([used, lost])
    steps = [("Found", "", rows, everyone)]
    steps += [
        ("Excluded", kind, excluded[excluded.kind == kind], lost[lost.kind == kind]) for kind in _ranked(excluded)
    ]
    steps.append(("Used", "", used, used))
    known = [*map(target.class_name, target.classes), "other classes", "no label"]
    groups = [name for name in known if name in set(everyone.group)]
    table = pd.DataFrame(
        [
            [step, reason, files.is_file.sum(), people.subject.nunique()]
            + [people.subject[people.group == name].nunique() for name in groups]
            for step, reason, files, people in steps
        ],
        columns=["step", "reason", "recordings", "subjects", *(f"subjects: {name}" for name in groups)],
    )
    caption = (
        "From recordings found to subjects used. A subject is lost only when none of their recordings is used. "
        "Recordings of other conditions than the study's count only for subjects who have no others."
    )
    # The classes of those found, less the classes of those used, give the classes of those lost.
    withheld = ["Found"] if has_small_losses(lost) else []
    if any(has_small_losses(people) for _, people in lost.groupby("kind")):
        withheld.append("Excluded")
        caption += f" Some counts are not given by class. {WHY_WITHHELD}"
    for column in table.columns[4:]:
        table[column] = table[column].astype("Int64").mask(table.step.isin(withheld))
    blocks: list[Block] = [Plot("flow", caption, _diagram(table, groups), table)]
    if len(excluded):
        by_class = not withheld and not any(has_small_losses(people) for _, people in excluded.groupby("reason"))
        blocks.append(_exclusions(excluded, by_class))
    if "review" in recordings:
        blocks.append(_manual_exclusions(excluded, lost, groups))
    return blocks


def _manual_exclusions(excluded: pd.DataFrame, lost: pd.DataFrame, groups: Sequence[str]) -> Table:
    """The classes of those lost, less those of the reviewed, must not give the classes of a few others."""
    manual = excluded[excluded.reason == REASON]
    is_manual = lost.subject.isin(manual.subject)
    still_used = manual[~manual.subject.isin(lost.subject)]
    caption = "The recordings that the review by eye excluded, and whose they were."
    parts = {name: manual[manual.group == name] for name in groups}
    if any(map(has_small_losses, (manual, still_used, lost[is_manual]))) or (
        len(manual) and has_small_losses(lost[~is_manual])
    ):
        parts, caption = {}, f"{caption} They are not given by class. {WHY_WITHHELD}"
    counts = [(name, len(rows), rows.subject.nunique()) for name, rows in (parts | {_EVERYONE: manual}).items()]
    return Table("review", caption, pd.DataFrame(counts, columns=["Class", "Recordings", "Subjects"]))


def _exclusions(excluded: pd.DataFrame, by_class: bool) -> Table:
    keys = ["Reason", "Class"] if by_class else ["Reason"]
    reasons = excluded.rename(columns={"reason": "Reason", "group": "Class"}).groupby(keys)
    counts = reasons.agg(Recordings=("is_file", "sum"), Subjects=("subject", "nunique")).reset_index()
    counts = counts.sort_values("Recordings", ascending=False, kind="stable")
    caption = "Every reason for exclusion, by class." if by_class else "Every reason for exclusion."
    return Table("exclusions", caption, counts, rows=60, folded=True)


def _kinds(reasons: pd.Series) -> pd.Series:
    """Reasons that differ only in their numbers and lists are one kind, which the commonest of them stands for."""
    first = reasons.map(lambda reason: re.split(r"(?<=\.) (?=[A-Z])", reason)[0].replace(" eyes_", " eyes "))
    keys = first.map(lambda sentence: _PARTICULARS.sub("", sentence))
    names = {}
    for key, alike in first.groupby(keys):
        commonest = alike.mode().iloc[0]
        names[key] = f"For example: {commonest}" if alike.nunique() > 1 else commonest
    kinds = keys.map(names).astype(str)
    common = kinds.value_counts().index
    return kinds if len(common) <= _MOST_REASONS else kinds.where(kinds.isin(common[: _MOST_REASONS - 1]), _OTHERS)


def _ranked(excluded: pd.DataFrame) -> list[str]:
    return sorted(excluded.kind.value_counts().index, key=_OTHERS.__eq__)


def _diagram(table: pd.DataFrame, groups: Sequence[str]) -> Figure:
    boxes = []
    for step, reason, recordings, subjects, *counts in table.itertuples(index=False, name=None):
        left, head = 0.0, f"{step}: {counted(recordings, 'recording')}, {counted(subjects, 'subject')}"
        if step == "Excluded":
            left, head = _INDENT, f"{head} lost"
        by_class = ", ".join(
            f"{name} (n = {n})".replace(" ", "\xa0")
            for name, n in zip(groups, counts, strict=True)
            if pd.notna(n) and n
        )
        letters = int((_WIDTH - left - 0.2) / _LETTER)
        boxes.append((left, head, [*textwrap.wrap(by_class, letters), *textwrap.wrap(reason, letters)]))
    heights = [(len(lines) + 1) * _LINE + _GAP for _, _, lines in boxes]
    gap = _GAP if len(boxes) > 2 else 2 * _GAP
    figure, ax = blank_figure(_WIDTH, sum(heights) + gap * (len(boxes) - 1))
    top = 0.0
    for (left, head, lines), height in zip(boxes, heights, strict=True):
        colours: dict[str, Any] = {"facecolor": "white" if left else "#eaf4fa", "edgecolor": "0.55", "linewidth": 0.8}
        ax.fill([left, _WIDTH, _WIDTH, left], [top, top, top + height, top + height], clip_on=False, **colours)
        for number, line in enumerate([head, *lines]):
            middle = top + _GAP / 2 + (number + 0.5) * _LINE
            ax.text(left + 0.1, middle, line, va="center", size=9, weight="normal" if number else "bold")
        if left:
            _arrow(ax, (_INDENT / 2, top + height / 2), (left, top + height / 2))
        top += height + gap
    _arrow(ax, (_INDENT / 2, heights[0]), (_INDENT / 2, top - gap - heights[-1]))
    return figure


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    style: dict[str, Any] = {"width": 0.008, "head_width": 0.07, "head_length": 0.08, "linewidth": 0, "color": "0.3"}
    ax.arrow(*start, end[0] - start[0], end[1] - start[1], length_includes_head=True, **style)
