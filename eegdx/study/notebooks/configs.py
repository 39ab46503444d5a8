"""Configs in which `data.path` or `data.table` is a DataFrame."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.core.config.layers import check_size
from eegdx.core.config.settings import describe
from eegdx.core.config.trust import texts_in
from eegdx.core.config.walk import rebuilt
from eegdx.core.errors import UserError
from eegdx.study.config import Config, using_config
from eegdx.study.notebooks.frames import cohort_text, keep, kept_path, sheet_text
from eegdx.study.store.folder import CONFIG


@contextmanager
def using_frames(sources: Sequence[str | Path | Mapping[str, Any]]) -> Iterator[Config]:
    """As `using_config`. Where the tables are kept is known only once the config is, so names stand in until then."""
    frames: dict[str, pd.DataFrame] = {}

    def stand_in(part: Any) -> Any:
        if not isinstance(part, pd.DataFrame):
            return part
        name = f"<DataFrame {len(frames) + 1}>"
        frames[name] = part
        return name

    for source in sources:
        check_size(source, "An option")
    with using_config([rebuilt(source, stand_in) for source in sources]) as config:
        texts = _table_texts(config, frames) if frames else {}
        new = [path for text in texts.values() if not (path := kept_path(text, config.out_path)).exists()]
        paths: dict[str, Any] = {key: str(keep(text, config.out_path)) for key, text in texts.items()}
        try:
            yield replace(config, data=replace(config.data, **paths)) if paths else config
        finally:
            _remove_unused(new, config.out_path)


def _table_texts(config: Config, frames: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    """By the key under `data` that each is for."""
    data, texts = config.data, {}
    if len(data.paths) == 1 and data.paths[0] in frames:
        texts["path"] = cohort_text(frames[data.paths[0]], data)
    if data.table and data.table in frames:
        texts["table"] = sheet_text(frames[data.table])
    if sum(text in frames for text in texts_in(describe(config))) > len(texts):
        raise UserError(
            "A DataFrame can only be data.path or data.table, and not one of a list. "
            "Join several with pandas.concat, and say which is which in a column such as site."
        )
    if texts and config.out_path.is_file():
        raise UserError(f"out is {config.out_path}, which is a file. Set out to a folder.")
    return texts


def _remove_unused(tables: Sequence[Path], study: Path) -> None:
    """A table that was refused is no part of the study."""
    for table in tables:
        config = study / CONFIG
        if not config.is_file() or table.name.encode() not in config.read_bytes():
            table.unlink(missing_ok=True)
            with suppress(OSError):
                for folder in table.parents[:3]:
                    folder.rmdir()
