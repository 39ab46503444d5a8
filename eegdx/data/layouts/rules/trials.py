"""Conditions whose epochs are locked to events: which files hold them, and when their events happened."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from eegdx.core.errors import RecordingError, UserError
from eegdx.core.words import quoted
from eegdx.data.cohort import Trials
from eegdx.data.layouts.listing import Listing
from eegdx.data.layouts.names import RESTING
from eegdx.data.layouts.rules.events import Event, file_events, table_events
from eegdx.data.layouts.sidecars import Sidecars
from eegdx.data.reading.marks import EYES
from eegdx.data.settings import Block, DataSettings

_FILES_SEARCHED = 10
_MOST_NAMED = 15


def trial_tasks(listing: Listing, blocks: Mapping[str, Block]) -> set[str]:
    """The conditions of the files in which to look for trials, where `data.events` names no task."""
    unplaced = [name for name, block in blocks.items() if block.window and not block.task]
    if any(file.spans is not None and file.condition in unplaced for file in listing.recordings):
        return set()  # They have been found already, and the files that are left hold none.
    stated = {file.condition for file in listing.recordings if file.spans is None} - set(blocks)
    tasks = stated - {"", *EYES, *RESTING}
    if unplaced and len(tasks) > 1:
        options = " ".join(f"--data.events.{name}.task {min(tasks)}" for name in unplaced)
        raise UserError(
            f"The cohort has the tasks {quoted(sorted(tasks))}, and one event's name can mean something else in each. "
            f"Say which has the trials, as in {options}."
        )
    return {"", *tasks} if tasks else stated


def with_trials_chosen(chosen: tuple[str, ...], blocks: Mapping[str, Block]) -> tuple[str, ...]:
    """By default a study takes every event that has a window."""
    locked = sorted(name for name, block in blocks.items() if block.window)
    unlocked = [name for name in chosen if name not in locked]
    if unlocked and len(unlocked) < len(chosen):
        raise UserError(
            f"data.conditions mixes epochs that are locked to events with those of {quoted(unlocked)}, which are not. "
            "A study has one kind of epoch, so make a study of each."
        )
    return chosen or tuple(locked)


def read_trials(path: Path, block: Block, sidecars: Sidecars, settings: DataSettings) -> Trials:
    assert block.window
    onsets = sorted({event.onset for event in _events(path, sidecars, settings, block.starts)})
    if not onsets:
        raise RecordingError(f"No event is called {' or '.join(map(str, block.starts))}.")
    return Trials(tuple(onsets), block.window, block.subtracted)


def refuse_unknown_events(listing: Listing, conditions: Sequence[str], settings: DataSettings) -> None:
    """Say which names the files do have, if the first of them all lack a condition's event."""
    sidecars = Sidecars(settings.event_encoding)
    for condition in conditions:
        block = listing.blocks.get(condition)
        paths = sorted({file.path for file in listing.recordings if file.condition == condition})
        if not block or not block.window:
            continue
        events: list[Event] = []
        for path in paths[:_FILES_SEARCHED]:
            with suppress(RecordingError):
                events += _events(path, sidecars, settings, ("*",), with_triggers=True)
        if not any(event.is_called(*block.starts) for event in events):
            counts = Counter(name for event in events for name in dict.fromkeys(event.names) if name)
            known = quoted([name for name, _ in counts.most_common()], _MOST_NAMED) or "none that can be read"
            raise UserError(
                f"data.events.{condition} asks for the event {quoted(block.starts)}, which the files do not have. "
                f"Their events are: {known}. Set data.events.{condition}.start to one or more of them."
            )


def _events(
    path: Path, sidecars: Sidecars, settings: DataSettings, names: Sequence[str | int], with_triggers: bool = False
) -> list[Event]:
    """From BIDS's table, or else from the annotations, or else from the triggers, which often repeat those."""
    sheet = sidecars.table(path, "events.tsv", "onset")
    events = file_events(path, settings, with_triggers, as_instants=True) if sheet is None else table_events(sheet)
    called = [event for event in events if event.is_called(*names)]
    if called or with_triggers or sheet is not None:
        return called
    return _events(path, sidecars, settings, names, with_triggers=True)
