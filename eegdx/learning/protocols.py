"""What only some learners do. A learner follows a protocol by having its method."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.learning.learner import Learner


@runtime_checkable
class AveragesModels(Protocol):
    def averaged_models(self) -> Sequence[str]:
        """The study's models whose plain mean it is. Its refits and inner outputs are then the mean of theirs."""


@runtime_checkable
class ScreensFamilies(Protocol):
    def screened_families(self) -> Sequence[str]: ...

    def prescreened(self, kept: Mapping[str, Sequence[str]]) -> Learner:
        """This learner, with the families of each given fold already chosen."""


@runtime_checkable
class HasRegression(Protocol):
    def as_regression(self) -> Learner | None:
        """The same model for a number as the target, such as age, or None if that would be another model."""


@runtime_checkable
class Prepares(Protocol):
    def prepare(self, recording: CleanRecording, signal: SignalInfo, trainer: Mapping[str, Any]) -> None:
        """Cache what comes from one recording alone. Studies call this in parallel first; `fit` must not rely on it."""


@runtime_checkable
class HasTrainers(Protocol):
    def trainers(self, trainer: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
        """The complete `trainer` section of each network in it, given the study's."""


@runtime_checkable
class HasFrozenEncoder(Protocol):
    def distributed_trainers(self, trainer: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
        """Those of its `trainers` whose fits take all their `devices` at once. Each of the others takes just one."""

    def encoder_gpus(self) -> Sequence[Mapping[str, Any]]:
        """Any GPU that is named for the encoder alone, as a `trainer` section."""


@runtime_checkable
class FreesDisk(Protocol):
    def free_disk(self, folder: Path, trainer: Mapping[str, Any]) -> None:
        """Drop from the folder of a finished fold what served only to resume it."""


@runtime_checkable
class ReadsFiles(Protocol):
    def inputs(self) -> Mapping[str, str]:
        """A digest of each outside file that its results rest on, such as pretrained weights."""


@runtime_checkable
class CorrectsOutputs(Protocol):
    def corrections(self, data: Dataset) -> Sequence[str]:
        """Sentences that follow `in_words`, on how its outputs are adjusted for a cohort like this one."""


@runtime_checkable
class MayLackProbabilities(Protocol):
    def gives_probabilities(self) -> bool: ...


def following(protocol: Any, *learners: Learner) -> Iterator[Any]:
    """The outermost learners that follow the protocol, among these and those that they wrap."""
    for learner in learners:
        if isinstance(learner, protocol):
            yield learner
        else:
            yield from following(protocol, *learner.wrapped())


def trainers_of(learners: Sequence[Learner], trainer: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [section for part in following(HasTrainers, *learners) for section in part.trainers(trainer)]


def distributed_trainers_of(learner: Learner, trainer: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    sections: list[Mapping[str, Any]] = []
    for part in following(HasTrainers, learner):
        sections += part.distributed_trainers(trainer) if isinstance(part, HasFrozenEncoder) else part.trainers(trainer)
    return sections


def inputs_of(learner: Learner) -> dict[str, str]:
    return {name: key for part in following(ReadsFiles, learner) for name, key in part.inputs().items()}


def corrections_of(learner: Learner, data: Dataset) -> list[str]:
    sentences = [sentence for part in following(CorrectsOutputs, learner) for sentence in part.corrections(data)]
    return list(dict.fromkeys(sentences))


def gives_probabilities(learner: Learner) -> bool:
    return all(part.gives_probabilities() for part in following(MayLackProbabilities, learner))


def averaged_members(model: str, learners: Mapping[str, Learner]) -> Sequence[str]:
    """Empty unless the model is the plain mean of others among `learners`."""
    learner = learners[model]
    if isinstance(learner, AveragesModels) and set(learner.averaged_models()) <= set(learners):
        return learner.averaged_models()
    return ()
