"""Which files are recordings, and which files belong to each."""

import filecmp
import itertools
from pathlib import Path, PureWindowsPath

from eegdx.core.errors import RecordingError

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip")
TEXT_SUFFIXES = tuple(map("".join, itertools.product((".csv", ".tsv", ".txt"), ("", *COMPRESSIONS))))
ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
GENERIC_SUFFIXES = (*ARRAY_SUFFIXES, *TEXT_SUFFIXES)
"""Files in these formats can hold anything, and have no header."""
FOLDER_SUFFIXES = (".mff", ".mefd")
"""A recording in these formats is a folder."""
MNE_SUFFIXES = (
    *(".fif", ".fif.gz", ".eeg", ".lay", ".raw", ".gdf", ".cdt", ".dap", ".data", ".dat", ".nedf", ".nxe"),
    *(".ahdr", *FOLDER_SUFFIXES),
)
SUFFIXES = (".edf", ".bdf", ".vhdr", ".set", ".cnt", *MNE_SUFFIXES, *GENERIC_SUFFIXES)

_COMPANIONS = {
    ".vhdr": (".eeg", ".dat", ".vmrk"),
    ".ahdr": (".eeg", ".amrk"),
    ".set": (".fdt", ".dat"),
    ".eeg": (".21E", ".LOG", ".PNT", ".pnt"),
    ".lay": (".dat",),
    ".data": (".head",),
    ".cnt": (".evt",),
    ".cdt": (".cdt.dpa", ".cdt.dpo", ".cdt.cef", ".cdt.ceo"),
    ".dap": (".dat", ".rs3", ".cef", ".ceo"),
}
# Other formats use these suffixes for their data files, so the first bytes must show that a file is a recording.
_SIGNATURES = {".eeg": (b"EEG-", b"QI-", b"DAE-"), ".dat": (b"BCI2000V", b"HeaderLen")}


def suffix_of(name: str) -> str:
    """The suffix of a format that is read, or nothing."""
    return max((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), key=len, default="")


def is_recording(path: Path) -> bool:
    """Whether it is in a format for recordings. Text and arrays can hold anything, and do not count."""
    suffix = suffix_of(path.name)
    if not suffix or path.name.startswith(".") or suffix in GENERIC_SUFFIXES:
        return False
    if suffix in _SIGNATURES:
        try:
            with path.open("rb") as file:
                return file.read(16).startswith(_SIGNATURES[suffix])
        except OSError:
            return False
    return suffix in FOLDER_SUFFIXES or not path.is_dir()


def is_plain_folder(path: Path) -> bool:
    return path.is_dir() and suffix_of(path.name) not in FOLDER_SUFFIXES


def belonging_to(path: Path) -> list[Path]:
    """The file and its companions of the same name, such as a marker file, whether or not they exist."""
    if path.is_dir():
        return sorted(file for file in path.rglob("[!.]*") if not file.is_dir())
    return [path, *map(path.with_suffix, _COMPANIONS.get(path.suffix.lower(), ()))]


def check_content(path: Path, role: str = "file") -> None:
    """Raise `RecordingError` with the cause if a file is missing, empty or only a pointer to its content."""
    if not path.exists():
        if path.is_symlink():
            raise RecordingError(f"The {role} is a broken link. In a git-annex or DataLad dataset, get it first.")
        raise RecordingError(f"The {role} does not exist.")
    if path.is_dir() and not is_plain_folder(path):
        return
    if not path.is_file():
        raise RecordingError(f"The {role} is a folder or a device.")
    with path.open("rb") as file:
        start = file.read(200)
    if not start:
        raise RecordingError(f"The {role} is empty.")
    if start.startswith(b"version https://git-lfs"):
        raise RecordingError(f"The {role} is a Git LFS pointer. Fetch its content with `git lfs pull`.")
    if b"annex/objects/" in start:
        raise RecordingError(f"The {role} is a git-annex pointer. Fetch its content with `datalad get`.")


def companion(header: Path, named: str, suffix: str, role: str) -> Path:
    """The file that belongs to a header. Renaming files by hand leaves the old name inside the header."""
    stated = header.with_name(PureWindowsPath(named).name or header.stem + suffix)
    twin = header.with_suffix(stated.suffix or suffix)
    if not twin.exists() and not twin.is_symlink():
        return stated
    if stated.is_file() and not stated.samefile(twin) and not filecmp.cmp(stated, twin, shallow=False):
        raise RecordingError(
            f"The header names one {role}, and a different one has the header's own name. "
            "Correct the name inside the header, or remove the wrong file."
        )
    return twin
