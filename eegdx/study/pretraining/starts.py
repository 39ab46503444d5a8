"""A study's starting weights: found, checked against its people, kept in its folder, and put into words."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from eegdx.core.config.agent import Trial
from eegdx.core.config.walk import parts, rebuilt
from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.files import read_json, write_json
from eegdx.core.words import counted, first_few, listed
from eegdx.data.ingest import Ingested, Signature
from eegdx.learning import Learner
from eegdx.study.config import Config
from eegdx.study.pretraining.origins import STARTS, Origin, origin_of
from eegdx.study.pretraining.seen import Seen, with_other_files
from eegdx.training.learners import NeuralLearner
from eegdx.training.pretraining.starting import ALL_LAYERS, StoredNetwork, weights_digest
from eegdx.training.settings import WEIGHTS

UNCHECKED = "starting weights that may have seen these people"
"""The caveat of a model that has `trust_init_from` and needs it."""
_SOURCES = f"{STARTS}/sources.json"
"""The digest of what each `init_from` last held."""
_MOST_NAMED = 6


def starting_learners(settings: Any) -> list[NeuralLearner]:
    """Those that have `init_from`, at any depth, also among the choices of a grid."""
    inside = [*parts(settings).values(), *(settings.wrapped() if isinstance(settings, Learner) else ())]
    learners = [learner for part in inside for learner in starting_learners(part)]
    if isinstance(settings, NeuralLearner) and settings.init_from:
        learners.append(settings)
    return learners


def with_located_starts(config: Config) -> Config:
    """Make each `init_from` absolute. If it is gone, the study's own copy takes its place.

    In a sweep it means the folder that this same trial has written under that `out`, if there is one.
    """
    index, trial = config.out_path / _SOURCES, Trial.of_agent()

    def locate(source: str) -> str:
        path = Path(source).expanduser().absolute()
        if trial and trial.folder_in(path).is_dir() and trial.folder_in(path) != config.out_path:
            return str(trial.folder_in(path))
        key = None if path.exists() or not index.exists() else read_json(index).get(str(path))
        return str(config.out_path / STARTS / key if key else path)

    return _with_sources(config, locate)


def check_starts(config: Config, ingested: Ingested) -> dict[str, tuple[Origin, Seen]]:
    """Refuse weights that have seen any of the study's people. Returns what `keep_starts` needs, by `init_from`."""
    learners = starting_learners([config.learners(), config.active_analyses()])
    if not learners:
        return {}
    signatures = with_other_files(ingested, config.data, config.cache_path)
    starts: dict[str, tuple[Origin, Seen]] = {}
    for learner in learners:
        source = str(learner.init_from)
        if source not in starts:
            origin = origin_of(source)
            starts[source] = origin, origin.seen(config.cache_path)
            _refuse_seen(source, *starts[source], ingested, signatures)
        if not (starts[source][1].is_complete or learner.trust_init_from):
            raise UserError(
                f"init_from is {source}, and who trained those weights is not known, so they may have seen this "
                "study's test subjects. Give the folder of the pretraining or study that made them. If you know that "
                "they have seen none of these people, set trust_init_from to true; the results will say so."
            )
    return starts


def keep_starts(config: Config, starts: Mapping[str, tuple[Origin, Seen]]) -> Config:
    """Copy the weights into the study, and have its fits read the copies, whatever becomes of the originals."""
    if not starts:
        return config
    root = config.out_path
    keys = {source: weights_digest(source) for source in starts}
    for source, (origin, seen) in starts.items():
        copy = root / STARTS / keys[source]
        if origin.root == copy.resolve():
            continue
        is_whole = ledger.is_intact(copy / WEIGHTS) and origin_of(str(copy)).root
        # A source that has lost its list of people must not replace a copy that has one.
        if seen.is_complete or not is_whole:
            origin.keep(copy, seen)
    earlier = read_json(root / _SOURCES) if ledger.is_intact(root / _SOURCES) else {}
    write_json(root / _SOURCES, earlier | keys)
    return _with_sources(config, lambda source: str(root / STARTS / keys[source]) if source in keys else source)


def start_sentences(learner: Learner) -> list[str]:
    """For the methods paragraph, after the sentence on the model."""
    sentences = []
    for part in starting_learners(learner):
        origin = origin_of(str(part.init_from))
        sentences.append(f"Its network started from {origin.words}.")
        if ALL_LAYERS in part.freeze:
            sentences.append("Only its last layer was trained.")
        elif part.freeze:
            sentences.append(f"These layers were frozen: {listed(part.freeze)}.")
        if _is_unchecked(part):
            sentences.append("Whether those weights had seen any of this study's people could not be checked.")
        else:
            sentences.append("None of this study's signals was among those that the weights had seen.")
    return list(dict.fromkeys(sentences))


def start_caveats(learner: Learner) -> list[str]:
    return [UNCHECKED] if any(map(_is_unchecked, starting_learners(learner))) else []


def _is_unchecked(learner: NeuralLearner) -> bool:
    return learner.trust_init_from and not origin_of(str(learner.init_from)).seen(None).is_complete


def _refuse_seen(
    source: str, origin: Origin, seen: Seen, ingested: Ingested, signatures: Mapping[str, Sequence[Signature]]
) -> None:
    data = ingested.data
    subjects = set(seen.among(signatures))
    if origin.root is None:  # A checkpoint of eegdx's modules still names its recordings as the cache does.
        recordings = StoredNetwork.read(source).recordings
        subjects |= {s for s in data.subjects if any(part.folder.name in recordings for part in data.recordings[s])}
    if subjects:
        people = sorted(set(data.grouping.people(sorted(subjects))))
        raise UserError(
            f"The weights of init_from, {source}, have seen {counted(len(people), 'subject')} of this study "
            f"({first_few(people, _MOST_NAMED)}), so its test folds would not be new to them. Leave those people out "
            "of the study or of the weights' training, as with data.select."
        )


def _with_sources(config: Config, change: Callable[[str], str]) -> Config:
    def changed(part: Any) -> Any:
        if isinstance(part, NeuralLearner) and part.init_from:
            return replace(part, init_from=change(part.init_from))
        return part

    return replace(config, models=rebuilt(config.models, changed), analyses=rebuilt(config.analyses, changed))
