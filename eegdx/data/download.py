"""Fetches the Mumtaz cohort from figshare."""

import itertools
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

import httpx
import pooch
import tenacity

from eegdx.core.errors import UserError
from eegdx.core.io.disk import writing_to
from eegdx.core.io.durable import sync
from eegdx.core.io.files import locked, write_text
from eegdx.core.progress import progress
from eegdx.data.layouts.kinds.mumtaz import UNFINISHED

FIGSHARE = "https://api.figshare.com/v2"
ARTICLE = 4244171
CREDIT = (
    'W. Mumtaz, "MDD Patients and Healthy Controls EEG Data (New)", doi:10.6084/m9.figshare.4244171, CC BY 4.0.\n'
    "The files' headers hold what look like names and dates of birth.\n"
)

_PAGE_SIZE = 100
_OPTIONS: dict[str, Any] = {"timeout": 60, "follow_redirects": True}
_FIRST_PAUSE = 1
Result = TypeVar("Result")


@dataclass(frozen=True)
class _File:
    id: int
    name: str
    urls: tuple[str, ...]
    size: int
    md5: str


def download_mumtaz(folder: Path, api: str = FIGSHARE) -> Path:
    """Download the cohort. A second run keeps the files whose checksum is right, and resumes a partly fetched one."""
    folder = Path(folder)
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give a folder to download into.")
    pooch.get_logger().setLevel("WARNING")
    try:
        files = _list_files(api)
        with writing_to(folder), locked(folder):
            for file in progress(files, "Downloading", len(files)):
                # Two of the article's files share a name. Figshare's own archive parts them in the same way.
                shared = sum(other.name == file.name for other in files) > 1
                _retried(partial(_fetch, file, folder / (f"{file.id}_{file.name}" if shared else file.name)))
            if not (folder / "CREDIT.txt").exists():
                write_text(folder / "CREDIT.txt", CREDIT)
            shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        problem = (
            f"status {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        )
        raise UserError(f"The download from {api} failed ({problem}). Run the same command to go on.") from error
    return folder


def _list_files(api: str) -> list[_File]:
    files: dict[int, _File] = {}
    for page in itertools.count(1):
        try:
            found = [
                _File(
                    int(e["id"]),
                    e["name"],
                    (e["download_url"], f"{api}/file/download/{int(e['id'])}"),
                    int(e["size"]),
                    e["computed_md5"] or e["supplied_md5"],
                )
                for e in _retried(partial(_page, api, page))
                if not e.get("is_link_only")
            ]
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"{api} did not answer with figshare's list of files. Check the network.") from error
        # A server may cut pages shorter than it was asked to, so only a page with nothing new is the last.
        if all(file.id in files for file in found):
            break
        files |= {file.id: file for file in found}
    if not files:
        raise UserError(f"{api} lists no files for article {ARTICLE}. Try again later.")
    for file in files.values():
        if not re.fullmatch(r"[^./\\:][^/\\:]*", file.name) or not re.fullmatch("[0-9a-f]{32}", file.md5):
            raise UserError(f"{api} lists {file.name!r} without a plain name and a checksum, so nothing is fetched.")
    return list(files.values())


def _page(api: str, page: int) -> Any:
    query = {"page": page, "page_size": _PAGE_SIZE}
    return httpx.get(f"{api}/articles/{ARTICLE}/files", params=query, **_OPTIONS).raise_for_status().json()


def _fetch(file: _File, path: Path) -> None:
    # pooch would replace it, and it may be the user's own work, such as a copy with the patient's name taken out.
    if path.exists() and pooch.file_hash(path, "md5") != file.md5:
        raise UserError(f"{path} differs from the publisher's file. Move or delete it, and run the same command.")
    if not path.exists():
        work = path.with_name(UNFINISHED)
        download = partial(_resume, work / f"{file.id}.part", file)
        try:
            Path(pooch.retrieve(file.urls[0], f"md5:{file.md5}", path.name, work, downloader=download)).replace(path)
        except ValueError as error:
            raise _Damaged(f"{path.name} arrived with a wrong checksum and was not kept. Try again later.") from error


def _resume(part: Path, file: _File, _url: str, destination: str, _: object) -> None:
    """A downloader for pooch that resumes a partial file, which pooch's own cannot."""
    have = part.stat().st_size if part.exists() else 0
    if have < file.size or not part.exists():
        with _opened(file, have) as response:
            mode = "ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb"
            with part.open(mode) as output:
                for chunk in response.iter_bytes():
                    output.write(chunk)
                    if output.tell() > file.size:
                        break
    sync(part)
    part.replace(destination)


@contextmanager
def _opened(file: _File, start: int) -> Iterator[httpx.Response]:
    """Open the first address that serves the file.

    The listed one can answer with an empty 202 where the API's own works.
    """
    for url in file.urls:
        with httpx.stream("GET", url, headers={"Range": f"bytes={start}-"} if start else {}, **_OPTIONS) as response:
            if response.status_code != HTTPStatus.ACCEPTED:
                yield response.raise_for_status()
                return
    raise _Damaged(f"figshare accepted the request for {file.name} (status 202), but sent no file. Try again later.")


class _Damaged(UserError):
    """A failed download that is worth trying again."""


def _retried(attempt: Callable[[], Result]) -> Result:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type((httpx.HTTPError, _Damaged)),
        wait=tenacity.wait_exponential(_FIRST_PAUSE, exp_base=4),
        stop=tenacity.stop_after_attempt(3),
        reraise=True,
    )(attempt)
