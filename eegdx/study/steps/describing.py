"""What a study writes while it has the signals at hand: the report's description, and the researcher's own pages."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from eegdx.assessment.description import description_of
from eegdx.core.errors import RecordingError
from eegdx.core.io.files import locked, read_json, write_json, write_text
from eegdx.data.ingest import Ingested
from eegdx.data.ingest.entries import cached_excerpt, cached_recording, cleaning_settings
from eegdx.report.individual.recordings import Inspection
from eegdx.results.cohort import Description
from eegdx.screening.appearance import VERSION, measured
from eegdx.screening.unusual import with_unusualness
from eegdx.study.config import Config
from eegdx.study.steps.plan import DESCRIBE, PAGES, runner_of
from eegdx.study.store.folder import DESCRIPTION, PRIVATE, StudyFolder
from eegdx.study.store.review_sheets import offer_sheet


def store_description(folder: StudyFolder, config: Config, ingested: Ingested) -> None:
    """Store the description, and remove an earlier `audit`'s pages if they no longer show these recordings."""
    manifest = folder.manifest()
    runner = runner_of(folder, manifest)
    if runner.files(PAGES) and not runner.is_current(PAGES, _page_settings(config, ingested)):
        runner.withdraw([PAGES.name])

    def describe_cohort(out: Path) -> None:
        finished = folder.finished_models()
        learners = {name: learner for name, learner in config.learners().items() if name in finished}
        description = description_of(ingested.data, manifest.confounds, learners)
        write_json(out / DESCRIPTION, {"parts": description.as_json()})

    runner.run(DESCRIBE, describe_cohort, [VERSION, manifest.confounds])


def load_description(folder: StudyFolder) -> Description | None:
    """The stored description. A study has none if it has changed since its last `fit` or `audit` ended."""
    path = folder.path / DESCRIPTION
    return Description.from_json(read_json(path)["parts"]) if path.exists() else None


def inspection_of(name: str, simulated: bool, config: Config, ingested: Ingested) -> Inspection:
    signal, sources = ingested.data.signal, ingested.sources
    settings = (config.data, config.cleaning, signal, config.cache_path)
    measures = {}
    for row, source in enumerate(sources):
        with suppress(RecordingError):
            if cleaned := cached_recording(source, *settings):
                measures[row] = measured(cleaned.recording, signal)
    recordings = ingested.recordings
    if config.data.label_per == "recording":  # The condition may be the label, or go with it.
        recordings = recordings.assign(condition="")
    return Inspection(
        name=name,
        simulated=simulated,
        signal=signal,
        recordings=with_unusualness(recordings, measures, signal),
        measures=measures,
        excerpt=lambda row: cached_excerpt(sources[row], *settings),
    )


def write_recording_pages(folder: StudyFolder, config: Config, ingested: Ingested) -> None:
    manifest = folder.manifest()
    inspection = inspection_of(manifest.name, manifest.simulated, config, ingested)
    with locked(folder.path):
        sheet = offer_sheet(folder.path, inspection.findings(), config.data)

    def write_pages(out: Path) -> None:
        for name, html in inspection.pages(sheet):
            write_text(out / PRIVATE / name, html)

    runner_of(folder, manifest).run(PAGES, write_pages, _page_settings(config, ingested), force=True)


def _page_settings(config: Config, ingested: Ingested) -> list[Any]:
    return [ingested.recordings.to_csv(), cleaning_settings(config.cleaning)]
