"""Whether a model's stored fits can go on, when all that has changed is a higher `max_epochs`."""

from collections.abc import Mapping
from typing import Any

from eegdx.core.config.settings import parse
from eegdx.core.io import ledger
from eegdx.learning import Ensemble, Learner
from eegdx.learning.protocols import trainers_of
from eegdx.study.config import Config
from eegdx.study.store.folder import FINISHED, StudyFolder
from eegdx.study.tracking import RUN_NOTE
from eegdx.training.learners import FusionLearner, NeuralLearner
from eegdx.training.settings import LAST


def is_raised(stored: Mapping[str, Any], learner: Learner, config: Config) -> bool:
    """Whether some of its networks get more passes than in the `stored` record of that learner, and none fewer."""
    earlier = parse(Learner, stored["learner"])  # type: ignore[type-abstract]
    before = [section["max_epochs"] for section in trainers_of([earlier], stored["trainer"])]
    now = [section["max_epochs"] for section in trainers_of([learner], config.trainer_arguments)]
    return before != now and all(old <= new for old, new in zip(before, now, strict=True))


def obstacle(folder: StudyFolder, name: str, config: Config) -> str | None:
    """Why its fits cannot go on to what a new study would give, or None if they can."""
    learners = config.learners()
    learner = learners[name]
    if isinstance(learner, Ensemble) and set(learner.members) <= set(learners):
        return None  # It trains nothing, and its members answer for themselves.
    if not isinstance(learner, NeuralLearner | FusionLearner):
        return f"{type(learner).__name__} has built on the shorter fits of its networks"
    if reason := learner.why_not_longer(config.trainer_arguments):
        return reason
    for finished in sorted(folder.model(name).glob(f"*/{FINISHED}")):
        if not (finished.parent / LAST).exists():
            return f"fold {finished.parent.name} has no {LAST}"
    return None


def reopen(folder: StudyFolder, name: str) -> None:
    """Remove all that came of the model's fits but their checkpoints and tracked runs.

    What marks a fold as finished goes first.
    """
    files = [path for path in ledger.our_files(folder.model(name)) if path.suffix != ".ckpt" and path.name != RUN_NOTE]
    ledger.remove(path for path in files if path.name == FINISHED)
    ledger.remove(path for path in files if path.name != FINISHED)
