"""Classes take the names that a sidecar gives their codes, wherever the codes alone would be misread or say nothing."""

import re
from collections.abc import Sequence
from dataclasses import replace

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.core.words import listed
from eegdx.data.layouts.levels import Meanings, meaning_of
from eegdx.data.layouts.listing import Listing
from eegdx.data.layouts.rules.labels import is_control, named_classes
from eegdx.data.settings import DataSettings
from eegdx.data.tables.sheet import column_key
from eegdx.data.tables.values import as_text, value_key, value_text
from eegdx.data.variables import role_of

_HEALTHY = re.compile(
    r"\b(healthy|controls?|neurotypical|typically developing|cognitively normal|unaffected|no diagnosis|absent)\b"
)
_NOT_HEALTHY = re.compile(
    r"\b(impulse|poor|not healthy|non healthy|(clinical|patient|non|not a) controls?"
    r"|(seizure|symptom|pain|glyca?emic|inhibitory|cognitive|motor|(loss|lack|out) of) control)\b"
)


def with_class_names(
    chosen: Listing, everything: Listing, column: str, settings: DataSettings, classes: Sequence[str]
) -> tuple[Listing, Listing]:
    """Both listings, with names for the target's codes if those of `chosen` need them."""
    sidecars = _sidecars(chosen, column)
    if not sidecars or settings.task == "regression" or settings.extremes:
        return chosen, everything
    codes = set(map(value_key, as_text(chosen.rows[column]).dropna()))
    meanings = {code: text for sidecar in reversed(sidecars) for code, text in sidecar.items() if code in codes}
    if any(_contradicts(sidecar, meanings) for sidecar in sidecars):
        _refuse_codes(codes, settings)
        return each_by_its_sidecar(chosen, column), each_by_its_sidecar(everything, column)
    if not meanings or not _need_names(codes, meanings, settings, classes):
        return chosen, everything
    names = _class_names(meanings, settings)
    if len(set(names.values())) < len(names):
        return chosen, everything
    read_as = listed(f"{value_text(code)} as {name}" for code, name in names.items())
    log.info("%s is read as its sidecar explains it: %s.", column, read_as)
    return _renamed(chosen, column, names), _renamed(everything, column, names)


def _means_control(meaning: str) -> bool:
    words = column_key(meaning)
    return is_control(meaning) or (bool(_HEALTHY.search(words)) and not _NOT_HEALTHY.search(words))


def _sidecars(listing: Listing, column: str) -> list[Meanings]:
    """The different explanations of the column."""
    sidecars = []
    for recording in listing.recordings:
        stated = listing.levels.get(recording.path, {}).get(column_key(column), {})
        meanings = {code: text for code, text in stated.items() if text}
        if meanings and meanings not in sidecars:
            sidecars.append(meanings)
    return sidecars


def _contradicts(sidecar: Meanings, meanings: Meanings) -> bool:
    """Other words for a code are no contradiction, but another code for the controls or for the same word is."""
    codes = {value_key(text): code for code, text in meanings.items()}
    return any(
        _means_control(text) != _means_control(meanings[code]) or codes.get(value_key(text), code) != code
        for code, text in sidecar.items()
        if code in meanings and text != meanings[code]
    )


def _refuse_codes(codes: set[str | float], settings: DataSettings) -> None:
    if named := [value for value in named_classes(settings) if value_key(value) in codes]:
        raise UserError(
            f"The config names the code {str(named[0])!r} of {settings.target!r}, but the cohorts' sidecars explain "
            "its codes differently. Name the class as the sidecars do under Levels."
        )


def _need_names(codes: set[str | float], meanings: Meanings, settings: DataSettings, classes: Sequence[str]) -> bool:
    merged = {value_key(member) for members in settings.merged.values() for member in members}
    if settings.positive is not None and value_key(settings.positive) in codes:
        if _means_control(positive := meanings.get(value_key(settings.positive), "")):
            log.warning("The positive class is %s, which the sidecar explains as %r.", settings.positive, positive)
        return False
    if merged & codes:
        return False
    spoken = {value_key(name) for name in (*named_classes(settings), *classes)} - codes
    if spoken & set(map(value_key, meanings.values())):
        return True
    if len(codes) != 2:
        return False
    controls = [code for code, text in meanings.items() if _means_control(text)]
    taken_for_controls = [0.0] if codes == {0, 1} else [code for code in codes if is_control(value_text(code))]
    if controls:
        return controls != taken_for_controls
    # Nothing says that 1 is the illness, so the classes get their names and `data.positive` is asked for.
    return codes == {0, 1} and role_of(settings.target) != "sex" and not set(classes) & {"0", "1"}


def _class_names(meanings: Meanings, settings: DataSettings) -> Meanings:
    """The controls need a name by which they are known everywhere, which `Age-matched healthy group` is not."""
    controls = [code for code, text in meanings.items() if _means_control(text)]
    if len(controls) != 1 or is_control(meanings[controls[0]]):
        return meanings
    merged = [member for members in settings.merged.values() for member in members]
    if value_key(meanings[controls[0]]) in map(value_key, [*merged, settings.positive]):
        return meanings
    return meanings | {controls[0]: "control"}


def _renamed(listing: Listing, column: str, names: Meanings) -> Listing:
    cells = [names.get(value_key(cell), cell) for cell in listing.rows[column]]
    exclusions = []
    for exclusion in listing.exclusions:
        name = names.get(value_key(exclusion.row.get(column, "")))
        exclusions.append(replace(exclusion, row={**exclusion.row, column: name}) if name else exclusion)
    return replace(listing, rows=listing.rows.assign(**{column: cells}).astype(object), exclusions=exclusions)


def each_by_its_sidecar(listing: Listing, column: str) -> Listing:
    """The column with each code's meaning in its place, and `control` for any that means healthy people."""
    cells = []
    for recording, cell in zip(listing.recordings, listing.rows[column], strict=True):
        meaning = meaning_of(listing.levels.get(recording.path, {}), column, cell)
        cells.append("control" if _means_control(meaning) else meaning or cell)
    return replace(listing, rows=listing.rows.assign(**{column: cells}).astype(object))
