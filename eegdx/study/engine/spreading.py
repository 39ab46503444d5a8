"""How the tasks of some models are spread over workers and GPUs. Only a model with a network imports torch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from eegdx.learning import Learner
from eegdx.learning.protocols import HasFrozenEncoder, distributed_trainers_of, following, trainers_of
from eegdx.study.engine.gpus import may_have_gpu


class Spread(NamedTuple):
    most_workers: int | None = None
    """How many workers the GPUs have room for."""
    all_gpus: bool = False
    """Whether the user has named GPUs, whose numbers must then mean the same in every worker."""


def spread(learners: Sequence[Learner], trainer: Mapping[str, Any]) -> Spread:
    trainers = trainers_of(learners, trainer)
    for part in following(HasFrozenEncoder, *learners):
        trainers += part.encoder_gpus()
    if not (trainers and may_have_gpu()):
        return Spread()
    from eegdx.training.devices import most_workers

    most = min(filter(None, map(most_workers, trainers)), default=None)
    return Spread(most, most is not None and any(map(_names_devices, trainers)))


def spans_devices(learner: Learner, trainer: Mapping[str, Any]) -> bool:
    """Whether each of its fits takes several devices at once."""
    named = [section for section in distributed_trainers_of(learner, trainer) if _names_devices(section)]
    if not named:
        return False
    from eegdx.training.devices import inference_devices

    return any(len(inference_devices(section)) > 1 for section in named)


def _names_devices(trainer: Mapping[str, Any]) -> bool:
    return bool(trainer.get("devices", 1) != 1)
