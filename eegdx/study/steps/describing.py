"""What a study writes while it has the signals at hand: the report's description, and the researcher's own pages."""

from contextlib import suppress

from eegdx.assessment.description import description_of
from eegdx.core.config.settings import describe
from eegdx.core.errors import RecordingError
from eegdx.core.io import ledger
from eegdx.core.io.files import digest, locked, read_json, write_json, write_text
from eegdx.data.ingest import Ingested
from eegdx.data.ingest.entries import cached_excerpt, cached_recording
from eegdx.report.recordings import Inspection
from eegdx.results.cohort import Description
from eegdx.screening.appearance import VERSION, measured
from eegdx.study.config import Config
from eegdx.study.store.folder import DESCRIPTION, PRIVATE, StudyFolder

_PAGES = "recordings-pages"


def store_description(folder: StudyFolder, config: Config, ingested: Ingested) -> None:
    """Store the description, and remove an earlier `audit`'s pages if they no longer show these recordings."""
    with locked(folder.path):
        if not folder.is_current(_PAGES, _recordings_key(folder, config, ingested), []):
            ledger.discard(folder.path / PRIVATE)
        if folder.is_current("description", key := _key(folder), [DESCRIPTION]):
            return
        finished = folder.finished_models()
        learners = {name: learner for name, learner in config.learners().items() if name in finished}
        description = description_of(ingested.data, folder.manifest().confounds, learners)
        write_json(folder.path / DESCRIPTION, {"key": key, "parts": description.as_json()})
        folder.mark_current("description", key)


def load_description(folder: StudyFolder) -> Description | None:
    """The stored description.

    A study has none if an earlier version stored it, or if it has changed since its last `fit` or `audit` ended.
    """
    stored = read_json(path) if (path := folder.path / DESCRIPTION).exists() else {}
    return Description.from_json(stored["parts"]) if stored.get("key") == _key(folder) else None


def write_recording_pages(folder: StudyFolder, config: Config, ingested: Ingested) -> None:
    manifest, sources = folder.manifest(), ingested.sources
    settings = (config.data, config.cleaning, manifest.signal, config.cache_path)
    measures = {}
    for row, source in enumerate(sources):
        with suppress(RecordingError):
            if cleaned := cached_recording(source, *settings):
                measures[row] = measured(cleaned.recording, manifest.signal)
    inspection = Inspection(
        name=manifest.name,
        simulated=manifest.simulated,
        signal=manifest.signal,
        recordings=ingested.recordings,
        measures=measures,
        opened=len(sources),
        excerpt=lambda row: cached_excerpt(sources[row], *settings),
    )
    with locked(folder.path):
        ledger.discard(folder.path / PRIVATE)
        folder.mark_current(_PAGES, _recordings_key(folder, config, ingested))
        for name, html in inspection.pages():
            write_text(folder.path / PRIVATE / name, html)


def _key(folder: StudyFolder) -> str:
    manifest = folder.manifest()
    models = {name: manifest.models[name] for name in folder.finished_models()}
    cohort = [manifest.cohort, manifest.subjects, manifest.columns, manifest.confounds, describe(manifest.signal)]
    return digest([VERSION, cohort, models])


def _recordings_key(folder: StudyFolder, config: Config, ingested: Ingested) -> str:
    manifest = folder.manifest()
    return digest([ingested.recordings.to_csv(), manifest.subjects, describe([config.cleaning, manifest.signal])])
