"""The step that runs one analysis of a trained study, and stores its section."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from eegdx.analyses.analysis import Analysis
from eegdx.core.io import ledger
from eegdx.core.io.disk import writing_to
from eegdx.core.io.files import write_json
from eegdx.core.progress import log
from eegdx.report.page import check_renders
from eegdx.report.storage import load_section, save_section
from eegdx.study.engine.executors import run_limited
from eegdx.study.engine.step import Outcome
from eegdx.study.steps.plan import GATHER, analysis_step, runner_of
from eegdx.study.store.folder import LOGGED
from eegdx.study.trained import Trained


def analyse(study: Trained, name: str, analysis: Analysis) -> None:
    manifest = study.manifest
    settings = [manifest.analyses[name], manifest.history(f"analyses/{name}"), manifest.confounds]
    if analysis.follows_primary:
        settings.append(study.primary)
    if len(dropped_out := study.dropped_out):
        settings.append(dropped_out.to_csv())
    has_log = ledger.is_intact(study.folder.analysis(name) / LOGGED)
    runner = runner_of(study.folder, manifest)
    runner.run(analysis_step(name), lambda _: _run(study, name, analysis), settings, force=not has_log)


def _run(study: Trained, name: str, analysis: Analysis) -> Outcome:
    log.info("Analysis %s", name)
    folder = study.folder.analysis(name)
    folder.mkdir(parents=True, exist_ok=True)
    gathered: list[Path] = [folder / output for output in GATHER.outputs]
    for path in gathered:
        ledger.refuse_foreign(path)
    served = replace(study, results=folder / "computed", logged={}, variants=[])
    try:
        with writing_to(folder):
            section = run_limited(partial(analysis.section, served, folder), study.executor.threads)
    finally:
        ledger.claim(gathered)  # A user's own analysis may write these by any means.
    write_json(folder / LOGGED, served.logged)
    save_section(section, folder, study.manifest.simulated)
    check_renders(load_section(folder))
    # A variant reads files that this study does not track, so it must be opened again to see whether they changed.
    return Outcome.PROVISIONAL if served.variants or section.provisional else Outcome.FINAL
