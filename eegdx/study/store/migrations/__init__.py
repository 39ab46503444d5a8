"""Turns what earlier releases stored into the present format. No other code knows of an older one.

The functions here take a file's content as it is read, and write nothing. `work` brings the other files of a study up
to date when `fit` takes it over, `recordings` lets it go on reading its cohort as it began, and `starters` with the
ensemble that it has.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from eegdx.core.config.settings import describe
from eegdx.core.config.walk import rebuilt, without_keys
from eegdx.core.errors import UserError
from eegdx.core.io.files import json_text
from eegdx.study.store.migrations.verdicts import current_facts, current_result
from eegdx.study.store.primary import default_primary

FORMAT = 3
_CBRAMOD = "eegdx.training.PretrainedCBraMod"


def current_manifest(content: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The content of `study.json`.

    Its records of settings enter the keys of kept results, so they change only where their meaning has.
    """
    manifest = dict(content)
    stored_format = _checked_format(manifest["format"], f"The study {folder}")
    if stored_format < 2:
        manifest = _without_recording_date(manifest)
    if stored_format < 3:
        for section in ("models", "analyses"):
            manifest[section] = rebuilt(manifest[section], _with_projection)
    if "primary" not in manifest:
        learners = {name: manifest["models"][name]["learner"] for name in manifest["shown_models"]}
        manifest["primary"] = describe(default_primary(learners))
    return manifest | {"format": FORMAT}


def current_config(content: Any) -> Any:
    """The content of a study's `config.yaml`. It states no format and may be edited, so its keys have to tell."""
    content = without_keys(content, _is_removed_setting)
    return rebuilt(content, _with_projection_if_stored)


def current_export(content: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The content of an export's `model.json`."""
    export = dict(content)
    if _checked_format(export["format"], str(folder)) < 3:
        export["config"] = rebuilt(export["config"], _with_projection)
    if "primary" not in export["facts"]:
        primary = default_primary(export["config"]["models"])
        export["facts"] = current_facts(export["facts"]) | {"primary": describe(primary)}
    return export | {"format": FORMAT}


def current_evaluation(content: Any, folder: Path) -> Any:
    """The content of `evaluation.json`, less its format. Format 2 did not state one."""
    if not isinstance(content, Mapping):
        return content
    record = dict(content)
    _checked_format(record.pop("format", 2), f"The evaluation {folder}")
    if "result" in record:
        record["result"] = current_result(record["result"])
    return record


def origin_from_profile(details: Mapping[str, str], folds: Iterable[int]) -> dict[str, Any]:
    """The content of `reference/origin.json`, which formats 1 and 2 lack, as far as the cohort's summary gives it.

    That is the rate and the reference if all files had the same, and the ages within two deviations of their mean.
    """
    setup: dict[str, Any] = {}
    if re.fullmatch(r"[\d.]+", details.get("sfreq", "")):
        setup["sfreq"] = float(details["sfreq"])
    reference = re.fullmatch(r"(\w+) \(\d+\)", details.get("recorded_reference", ""))
    if reference and reference[1] not in ("common", "others"):
        setup["references"] = [reference[1]]
    origin: dict[str, Any] = {"trained": [{"setup": setup, "folds": list(folds)}]}
    if ages := re.fullmatch(r"([\d.]+) ± ([\d.]+)", details.get("Age", "")):
        mean, spread = map(float, ages.groups())
        origin["ages"] = [max(0, round(mean - 2 * spread)), round(mean + 2 * spread)]
    return origin


def awaits_verdicts(confound_tests: pd.DataFrame | None) -> bool:
    """Whether these are tests of format 1, which have no verdicts. Only `fit` can add them, as it has the cohort."""
    return confound_tests is not None and "verdict" not in confound_tests


def _checked_format(number: Any, subject: str) -> int:
    if not isinstance(number, int):
        raise UserError(f"{subject} is damaged: its format is {number!r}. Restore it from a copy.")
    if number > FORMAT:
        raise UserError(f"{subject} has format {number}, and this eegdx reads up to {FORMAT}. Upgrade eegdx.")
    return number


def _without_recording_date(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 1 took no dates from `scans.tsv`. Unless a model reads them, their arrival is no change to the study."""
    if '"recording_date"' in json_text(manifest["models"]):
        return manifest
    columns = {name: key for name, key in manifest["columns"].items() if name != "recording_date"}
    return manifest | {"columns": columns}


def _is_removed_setting(key: str) -> bool:
    """`speed.folds_at_once` of format 1 changed no result. Grids and child studies may use dotted keys."""
    return key.rpartition(".")[2] == "folds_at_once"


def _with_projection(part: Any) -> Any:
    """CBraMod embedded through `proj_out` until format 3 made that a setting, which is off by default."""
    match part:
        case {"class_path": class_path, "init_args": Mapping() as arguments} if class_path == _CBRAMOD:
            return {**part, "init_args": {"proj_out": True, **arguments}}
    return part


def _with_projection_if_stored(part: Any) -> Any:
    """A stored encoder lists every setting, so it has `device`. One that was added by hand gets today's default."""
    match part:
        case {"init_args": {"device": _}}:
            return _with_projection(part)
    return part
