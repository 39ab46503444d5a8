"""The `data` section of a config."""

import difflib
import re
from dataclasses import dataclass, field, replace
from typing import Literal

from eegdx.core.config.settings import EXECUTION
from eegdx.core.errors import UserError, require
from eegdx.data.reading import Reading
from eegdx.data.simulation import Simulation
from eegdx.data.target import Task

Layout = Literal["table", "folder", "bids", "mumtaz", "tdbrain", "hbn", "pearl"]
Value = bool | int | float | str
_PATTERN_KEYS = ("subject", "condition", "session")
_LONGEST_WINDOW_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Block:
    """A condition that events mark inside a file. Event names may hold `*`; case and spacing are ignored.

    Args:
        start: The event, or events, that start each block or trial. By default, the event with the condition's name. A
            number also finds a code in a trigger channel, such as BioSemi's `Status`.
        stop: The event, or events, that end it. Without one, a block lasts as long as its start event. If that has no
            duration, it lasts for `seconds` if set, and else until the next event. If the start event repeats every few
            seconds, the block lasts until the repeats stop.
        seconds: The longest that a block can last.
        task: Look only in the files of this task or condition.
        window: Its start and stop in seconds from the event, as in [-0.2, 0.8]. Each event then gives one epoch.
        baseline: The seconds of the window whose mean is subtracted. By default, all that come before the event.
    """

    start: tuple[str | int, ...] | str | int | None = None
    stop: tuple[str | int, ...] | str | int = ()
    seconds: float | None = None
    task: str | None = None
    window: tuple[float, float] | None = None
    baseline: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.seconds is not None and not self.seconds > 0:
            raise UserError(f"A block in data.events lasts {self.seconds} seconds. Set a length above 0.")
        if self.start == ():
            raise UserError("A block in data.events has an empty start. Name the event that starts it.")
        if self.window:
            _check_window("A window in data.events", self.window)
        if self.window and self.lasts:
            raise UserError("An event in data.events has a window, and also stop or seconds. Set only one of the two.")
        if self.window and self.baseline:
            is_inside = self.window[0] <= self.baseline[0] < self.baseline[1] <= self.window[1]
            require("A baseline in data.events", list(self.baseline), is_inside, "two rising times inside its window")

    @property
    def starts(self) -> tuple[str | int, ...]:
        if self.start is None:
            return ()
        return self.start if isinstance(self.start, tuple) else (self.start,)

    @property
    def subtracted(self) -> tuple[float, float] | None:
        """The baseline or its default. A window that does not reach across its event has none by default."""
        if self.baseline or not self.window:
            return self.baseline
        start, stop = self.window
        return (start, 0.0) if start < 0 <= stop else None

    @property
    def lasts(self) -> bool:
        return self.stop != () or self.seconds is not None


@dataclass(frozen=True, kw_only=True)
class DatasetSettings:
    """How one of several cohorts is listed. What is not set here is taken from `data`.

    Args:
        table: This cohort's table of subjects or visits, to join to the files in its folder.
        layout: The layout of its path.
        sheet: The worksheet to read from its workbook.
        columns: Maps eegdx's name for a column to its name in this cohort's table.
        pattern: How its files are named, as in `data.pattern`.
        conditions: Maps a condition's name in the study to its name in this cohort, as in `eyes_closed: rest`.
    """

    table: str | None = field(default=None, metadata=EXECUTION)
    layout: Layout | None = None
    sheet: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    pattern: str | None = None
    conditions: dict[str, str] = field(default_factory=dict)

    def laid_over(self, settings: "DataSettings") -> "DataSettings":
        own = {name: value for name in ("table", "layout", "sheet", "pattern") if (value := getattr(self, name))}
        return replace(settings, columns=settings.columns | self.columns, **own)


@dataclass(frozen=True, kw_only=True)
class DataSettings(Reading):
    """Which recordings make up the cohort, and what is predicted.

    Args:
        path: A table of recordings, a folder in a known layout, or a list of several such cohorts. In Python, the table
            can be a DataFrame.
        table: A table with a row per subject or visit, to join to the files in a folder. In Python, it can be a
            DataFrame.
        layout: The layout of the path. Null detects it.
        sheet: The worksheet to read, if a workbook has several that could be meant.
        columns: Maps eegdx's name for a column to its name in the table, as in `subject: Patient no`.
        pattern: How a plain folder's files are named, from `{subject}`, `{condition}`, `{session}`, `*` for any text
            and `**` for any folders. Another field becomes a column, as in `{diagnosis}/{subject}.edf`, which needs no
            table.
        shared_ids: Whether an id that occurs in two cohorts, or in the folders of two classes, is one person or two.
        datasets: Settings that apply to only one of several cohorts, by that cohort's name.
        label_per: What has a label and gets a prediction: each person, each visit, which then needs a recording of
            every condition, or each file or condition that events mark in it.
        visits: Which of a person's visits are used when the label is the person's. `first` uses the first visit and its
            label. A name, such as `pre`, uses that visit and its label, and excludes people who lack it. `all` pools
            them. Null uses the first recorded visit, except that a stored study goes on as it began.
        target: The column to predict.
        baseline: To predict a change, in a table with a row for each person: the column of the rating at baseline. The
            target is then the column of the later rating. Beside `follow_up`, it is instead the visit of the baseline
            rating, which by default is that of the EEG.
        follow_up: To predict a change, in a table with a row for each visit: the visit of the later rating.
        task: Needed only when the target is a few whole numbers, which could be codes or ratings.
        positive: Which of two classes is the positive one, unless they are 0 and 1 or the other is a control.
        conditions: The conditions that each subject needs. By default the cohort's only one, or else eyes_closed.
        check_conditions: Whether the names, folders and opening events of files are read for their condition.
        events: Conditions that are marked by events inside the files, by name.
        event_window: The `window` of every event that has none, and no `stop` or `seconds` either.
        confounds: Columns, or variables of the audit, that could explain a result. Every model is tested against them.
        select: Maps a column, or a BIDS entity such as `acq` or `run`, to the values to keep, or to comparisons such as
            `">=18"` and `"!=pilot"`. A row must match in every listed column: it must equal one of the plain values, if
            there are any, and pass all the comparisons.
        merge: Maps the name of a new class to the target's values that it joins. Values that it does not name stay
            classes of their own.
        extremes: Two quantiles, such as `[0.3, 0.7]`. A rating becomes the classes `low`, up to the first, and `high`,
            from the second, which is the positive one. The subjects between are excluded, which makes the task easier
            than in a clinic.
        categorical: Columns whose numbers are codes.
        missing: Further values that stand for a missing one, such as 999.
        simulate: A cohort to simulate when there is no path.
    """

    path: tuple[str, ...] | str | None = field(default=None, metadata=EXECUTION)
    table: str | None = field(default=None, metadata=EXECUTION)
    layout: Layout | None = None
    sheet: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    pattern: str = "{subject}"
    shared_ids: Literal["same_person", "different_people"] | None = None
    datasets: dict[str, DatasetSettings | None] = field(default_factory=dict)
    label_per: Literal["subject", "session", "recording"] = "subject"
    visits: str | None = None
    target: str = "diagnosis"
    baseline: str | None = None
    follow_up: str | None = None
    task: Task | None = None
    positive: Value | None = None
    conditions: tuple[str, ...] = ()
    # What it changes shows in the recordings that are used.
    check_conditions: bool = field(default=True, metadata=EXECUTION)
    events: dict[str, Block] = field(default_factory=dict)
    event_window: tuple[float, float] | None = None
    confounds: tuple[str, ...] = ()
    select: dict[str, tuple[Value, ...] | Value | None] = field(default_factory=dict)
    merge: dict[str, tuple[Value, ...] | None] = field(default_factory=dict)
    extremes: tuple[float, float] | None = None
    categorical: tuple[str, ...] = ()
    missing: tuple[Value, ...] = ()
    simulate: Simulation | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_pattern(self.pattern)
        self._check_events()
        if self.visits not in (None, "all") and self.label_per != "subject":
            raise UserError(
                f"data.visits is {self.visits!r}, but with data.label_per set to {self.label_per} every visit has its "
                "own label. Leave it out, or choose visits with data.select.session."
            )
        if self.target.casefold() in (name.casefold() for name in self.confounds):
            raise UserError(f"{self.target!r} is both the target and a confound. Take it out of data.confounds.")
        if self.extremes and not 0 < self.extremes[0] <= self.extremes[1] < 1:
            raise UserError(
                f"data.extremes is {list(self.extremes)}. Set two rising quantiles between 0 and 1, such as [0.3, 0.7]."
            )
        if self.extremes and self.merged:
            raise UserError("data.extremes and data.merge both make classes from the target. Set only one of them.")
        if self.task == "regression" and (self.extremes or self.merged):
            name = "extremes" if self.extremes else "merge"
            raise UserError(f"data.task is regression, but data.{name} makes classes. Set one of them to null.")
        if self.predicts_change:
            self._check_change()

    def _check_change(self) -> None:
        asked = f"data.{'follow_up' if self.follow_up else 'baseline'} asks for the change in a rating"
        if self.label_per != "subject" or self.visits == "all":
            name = "visits" if self.label_per == "subject" else "label_per"
            raise UserError(
                f"{asked}, and data.{name} is {getattr(self, name)}, which would show the models EEG from after "
                f"baseline. Leave data.{name} out."
            )
        if self.merged or (self.task == "classification" and not self.extremes):
            raise UserError(
                f"{asked}, but the target is read as classes. For classes such as responders, leave that setting out "
                "and name the column of the baseline rating in data.confounds."
            )
        if not self.follow_up and str(self.baseline).casefold() == self.target.casefold():
            raise UserError(
                f"{self.target!r} is both data.target and data.baseline. If the table has a row for each visit, leave "
                "data.baseline out, and set data.follow_up to the later visit."
            )

    @property
    def predicts_change(self) -> bool:
        return bool(self.baseline or self.follow_up)

    def _check_events(self) -> None:
        if self.event_window:
            _check_window("data.event_window", self.event_window)
        timings = {}
        for name, block in self.blocks.items():
            if block.window:
                timings[name] = (block.window, block.subtracted)
            elif block.baseline:
                raise UserError(f"data.events.{name} has a baseline but no window. Set data.events.{name}.window.")
        if len(set(timings.values())) > 1:
            raise UserError(
                f"The events {', '.join(timings)} differ in their windows or baselines, but all epochs of a study "
                "share one. Give them the same, or set data.event_window in place of their own."
            )

    @property
    def blocks(self) -> dict[str, Block]:
        """`events`, with their defaults filled in."""
        blocks = {}
        for name, block in self.events.items():
            window = block.window or (None if block.lasts else self.event_window)
            blocks[name] = replace(block, start=name if block.start is None else block.start, window=window)
        return blocks

    @property
    def has_trials(self) -> bool:
        return any(block.window for block in self.blocks.values())

    @property
    def paths(self) -> tuple[str, ...]:
        paths = self.path if isinstance(self.path, tuple | list) else (self.path,)
        return tuple(str(path) for path in paths if path)

    @property
    def pattern_columns(self) -> tuple[str, ...]:
        """The fields of `pattern` that become columns, such as a class or a split."""
        return tuple(name for name in _fields(self.pattern) if name not in _PATTERN_KEYS)

    @property
    def target_key(self) -> str | None:
        """`session` or `condition` if that column is itself the target, and otherwise None."""
        keys = {"subject": (), "session": ("session",), "recording": ("session", "condition")}[self.label_per]
        return next((key for key in keys if key == self.target.strip().casefold()), None)

    @property
    def merged(self) -> dict[str, tuple[Value, ...]]:
        return {name: values for name, values in self.merge.items() if values}


def _check_window(name: str, window: tuple[float, float]) -> None:
    fits = -_LONGEST_WINDOW_SECONDS <= window[0] < window[1] <= _LONGEST_WINDOW_SECONDS
    wanted = f"two rising times in seconds, within {_LONGEST_WINDOW_SECONDS} of the event, as in [-0.2, 0.8]"
    require(name, list(window), fits, wanted)


def _fields(pattern: str) -> list[str]:
    return re.findall(r"\{(.*?)\}", pattern)


def _check_pattern(pattern: str) -> None:
    fields = _fields(pattern)
    names = {name.casefold() for name in fields}
    if "subject" not in fields or len(names) < len(fields) or "path" in names or not all(map(str.isidentifier, fields)):
        raise UserError(
            f"data.pattern is {pattern!r}. It needs {{subject}}, and may hold {{condition}}, {{session}} and one-word "
            "columns such as {diagnosis}, each once. Put * for any other part, as in '{subject}_{condition}_*.edf'."
        )
    for name in fields:
        alike = difflib.get_close_matches(name.casefold(), _PATTERN_KEYS, n=1, cutoff=0.8)
        if alike and name != alike[0]:
            raise UserError(f"data.pattern holds {{{name}}}. Write {{{alike[0]}}}, or a name that is less like it.")
