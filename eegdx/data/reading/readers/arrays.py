"""NumPy and MATLAB files, whose variables are told apart by their shapes and their usual names."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pymatreader import read_mat

from eegdx.core.errors import RecordingError
from eegdx.data.montages import TEN_FIVE, electrode
from eegdx.data.reading.readers.clock import Timing, is_time, timing
from eegdx.data.reading.readers.eeglab import Eeglab
from eegdx.data.reading.readers.matrix import Matrix
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import Source

Variables = list[tuple[str, Any]]

_FEWEST_SAMPLES = 64
_LONGEST_LIST = 512
_SIGNAL = re.compile(r"data|eeg(data)?|signals?|trial")
_RATE = re.compile(r"fs|sr|srate|sfreq|fsample|sampl(e|ing)(rate|freq(uency)?)")
_LABELS = re.compile(r"(ch|chan|channel|electrode)?(labels?|names?)|channels|chans|electrodes")


def open_array(path: Path, reading: Reading) -> Source:
    content = _content(path)
    if isinstance(eeg := content.get("EEG", content), dict) and {"nbchan", "pnts", "srate"} <= eeg.keys():
        return Eeglab(path, reading)
    variables = list(_flattened(content))
    trials, labels = _signal(variables)
    lists = [(name, texts) for name, value in variables if len(texts := _texts(value)) in trials[0].shape[:2]]
    named = (texts for name, texts in lists if _LABELS.fullmatch(_key(name)))
    labels = labels or next((texts for _, texts in lists if _are_electrodes(texts)), None) or next(named, None)
    # Without names, the shorter side is the channels.
    if len(trials[0]) != (len(labels) if labels else min(trials[0].shape)):
        trials = [trial.T for trial in trials]
    samples = trials[0] if len(trials) == 1 else np.hstack(trials)

    rates = (value for name, value in variables if _RATE.fullmatch(_key(name)))
    stated = next((float(np.ravel(rate)[0]) for rate in rates if _is_numeric(np.asarray(rate), 1)), None)
    axes = ((name, np.ravel(value)) for name, value in variables if is_time(name) and isinstance(value, np.ndarray))
    name, times = next(((n, t.astype(float)) for n, t in axes if _is_numeric(t, samples.shape[1])), ("", None))
    clock = timing(times, name, stated, reading.sfreq)
    if len(trials) > 1:
        joins = np.cumsum([trial.shape[1] for trial in trials[:-1]]).tolist()
        clock = Timing(clock.sfreq, tuple((join, join / clock.sfreq) for join in joins))
    return Matrix(path, "array", samples, labels, clock)


def _content(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".mat":
        return dict(read_mat(path))
    try:
        loaded = np.load(path, "r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"data": loaded}
        with loaded:
            return dict(loaded)
    except ValueError as error:
        raise RecordingError(
            "The file is damaged, or holds Python objects, which could run code. Save plain arrays of numbers and text."
        ) from error


def _flattened(content: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """All variables, with the outer ones first.

    FieldTrip's inner `hdr` holds the rate and names from before any processing, so it must not take precedence.
    """
    yield from ((name, value) for name, value in content.items() if not isinstance(value, Mapping) and name[:2] != "__")
    for value in content.values():
        if isinstance(value, Mapping):
            yield from _flattened(value)


def _signal(variables: Variables) -> tuple[list[NDArray[Any]], list[str] | None]:
    """Find the signal: one matrix, FieldTrip's list of trials, or else vectors of equal length with their names."""
    listed = [(name, value if isinstance(value, list) else [value]) for name, value in variables if not is_time(name)]
    long = [(name, parts) for name, parts in listed if parts and all(map(_is_long, parts))]
    matrices = [(name, parts) for name, parts in long if np.squeeze(parts[0]).ndim > 1]
    matrices = [each for each in matrices if _SIGNAL.fullmatch(_key(each[0]))] or matrices
    # Positions, events and unmixing weights are matrices too, and far too short for a recording.
    matrices = [each for each in matrices if sum(max(part.shape) for part in each[1]) > _LONGEST_LIST] or matrices
    if len(matrices) > 1:
        raise RecordingError(f"The file holds {len(matrices)} matrices that could be the signal. Call that one `data`.")
    if matrices:
        trials = [np.squeeze(part) for part in matrices[0][1]]
        if trials[0].ndim > 2:
            raise RecordingError(
                f"The array has the shape {trials[0].shape}, and does not say which axis is which. "
                "Save channels by samples, or save epochs as an EEGLAB set."
            )
        return trials, None
    length = max((parts[0].size for _, parts in long), default=0)
    vectors = {name: parts[0].ravel() for name, parts in long if parts[0].size == length}
    if not vectors:
        raise RecordingError("The file holds no array of numbers that is long enough to be a signal.")
    return [np.stack(list(vectors.values()))], list(vectors)


def _is_long(value: Any) -> bool:
    return (
        isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and max(value.shape, default=0) >= _FEWEST_SAMPLES
    )


def _is_numeric(values: NDArray[Any], size: int) -> bool:
    return values.dtype.kind in "iuf" and values.size == size


def _texts(value: Any) -> list[str]:
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OSU":
        return []
    items = value if isinstance(value, list) else np.ravel(np.array(value, object)).tolist()
    texts = [item.decode("latin-1") if isinstance(item, bytes) else item for item in items]
    return [text.strip() for text in texts] if all(isinstance(text, str) for text in texts) else []


def _are_electrodes(texts: list[str]) -> bool:
    """Whether most texts are electrodes.

    If so, they name the channels whatever their variable is called, and `data.channels` does not override them.
    """
    return 2 * len({electrode(text, TEN_FIVE) for text in texts} - {None}) > len(texts)


def _key(name: str) -> str:
    return name.lower().replace("_", "")
