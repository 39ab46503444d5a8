"""What TDBRAIN, HBN and PEARL add to BIDS."""

from dataclasses import replace
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.words import quoted
from eegdx.data.cohort import Recording
from eegdx.data.layouts.kinds.bids import bids_files, entities, prefixed
from eegdx.data.layouts.listing import Listing, join
from eegdx.data.layouts.names import session_key
from eegdx.data.layouts.rows import column_or_blank, read_rows
from eegdx.data.reading.marks import EYES_CLOSED, EYES_OPEN
from eegdx.data.settings import Block, DataSettings, Layout
from eegdx.data.tables.sheet import TABLES, find_column
from eegdx.data.tables.values import fold

TDBRAIN_NOT_EEG = ("VPVA", "VNVB", "HPHL", "HNHR", "Erbs", "OrbOcc", "Mass", "Status")

# Some HBN files run on into the next task, after a break.
_HBN_ENDS = ("instructed_to*", "break cnt", "boundary", "*_start")
BLOCKS: dict[str, dict[str, Block]] = {
    "hbn": {
        EYES_CLOSED: Block(task="RestingState", start="instructed_toCloseEyes", stop=_HBN_ENDS, seconds=40),
        EYES_OPEN: Block(task="RestingState", start="instructed_toOpenEyes", stop=_HBN_ENDS, seconds=20),
        "movie": Block(task="DespicableMe", start="video_start", stop=("video_stop", *_HBN_ENDS), seconds=171),
        # The last of its 64 stimuli ends 220 s after the start.
        "surround_suppression": Block(task="surroundSupp", start="surroundSuppB1_start", stop=_HBN_ENDS, seconds=220),
    },
    "pearl": {
        # Where the closing marker is missing, a block lasts as long as it does for everyone else.
        EYES_OPEN: Block(task="rest", start="S 2", stop=("S 10", "S 4"), seconds=241.4),
        EYES_CLOSED: Block(task="rest", start="S 4", stop=("S 11", "S 2"), seconds=361.3),
    },
}


def kind_of(root: Path, settings: DataSettings) -> Layout:
    """Which published cohort a BIDS root is, by its own files."""
    description = root / "dataset_description.json"
    title = description.read_bytes()[:300].lower() if description.is_file() else b""
    if _tdbrain_tables(root) or b"tdbrain" in title or "tdbrain_participants" in (settings.table or "").lower():
        return "tdbrain"
    if b"healthy brain network" in title or any(root.glob("sub-NDAR*/eeg/*_task-RestingState_events.tsv")):
        return "hbn"
    return "pearl" if b"pearl-neuro" in title else "bids"


def without_second_runs(listing: Listing) -> Listing:
    """Keep only the first run of HBN's surround suppression task."""
    named = [entities(recording.path) for recording in listing.recordings]
    return listing.keep((each.get("task") != "surroundSupp" or each.get("run", "1") == "1" for each in named), None)


def tdbrain_recording(recording: Recording) -> Recording:
    return replace(recording, non_eeg_channels=TDBRAIN_NOT_EEG, line_freq=50.0)


def list_tdbrain(root: Path, settings: DataSettings) -> Listing:
    tables = [Path(settings.table).expanduser()] if settings.table else _tdbrain_tables(root)
    tables = tables or list(root.glob("participants.tsv"))
    # One release's table can come in several formats.
    if len({table.stem for table in tables}) != 1:
        found = quoted(table.name for table in tables) or "none"
        raise UserError(f"TDBRAIN needs one table of participants, and {root} has {found}. Set data.table to it.")
    rows = prefixed(read_rows(tables[0], settings))
    blinded = [column for column in rows if column != find_column(rows, "DISC/REP")]
    rows[blinded] = rows[blinded].map(lambda cell: "" if fold(cell) == "replication" else cell).astype(object)
    for column in filter(None, (find_column(rows, "indication"), find_column(rows, "formal_status"))):
        rows[column] = [_indication(cell) for cell in rows[column]]
    for ours, theirs in (("diagnosis", "indication"), ("session", "sessID"), ("sex", "gender")):
        if not find_column(rows, ours) and (source := find_column(rows, theirs)):
            rows[ours] = rows[source]
    listing = join([tdbrain_recording(file) for file in bids_files(root)], rows)
    if not (target := find_column(rows, settings.target)):
        return listing
    # Users cannot know which of two rows for one visit is right, so the visit is excluded and the study goes on.
    visits = list(zip(listing.subjects, map(session_key, column_or_blank(listing.rows, "session")), strict=True))
    labels: dict[tuple[str, str], set[str]] = {}
    for visit, cell in zip(visits, listing.rows[target], strict=True):
        labels.setdefault(visit, set()).add(fold(cell))
    reason = "The table lists this visit twice, with different labels."
    return listing.keep((len(labels[visit] - {"", "nan"}) < 2 for visit in visits), reason)


def _indication(cell: str) -> str:
    """`UNKNOWN` does not mean healthy: it is no label at all."""
    return "" if fold(cell) == "unknown" else "/".join(part.strip() for part in cell.upper().split("/"))


def _tdbrain_tables(root: Path) -> list[Path]:
    """The publisher hands out the table apart from the recordings, so it often lies beside their folder."""
    beside = [root.parent] if any(root.glob("sub-*/ses-*/eeg/*_task-restEC_eeg.*")) else []
    for folder in (root, *beside):
        if tables := sorted(path for path in folder.glob("TDBRAIN_participants*") if path.suffix.lower() in TABLES):
            return tables
    return []
