"""The settings of networks and their training. They import without torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from cachetools import LRUCache, cached

from eegdx.core.config.components import Component
from eegdx.core.config.settings import EXECUTION
from eegdx.core.errors import require
from eegdx.core.io.durable import file_digest
from eegdx.core.numbers import evenly_spaced
from eegdx.data.dataset import Dataset
from eegdx.data.store import CleanRecording, SignalInfo
from eegdx.evaluation.metrics import Monitor, metrics_for
from eegdx.features import FeatureSet
from eegdx.learning.learner import Ability, FitContext, Learner, clean_channels
from eegdx.training.encoders import Encoder, Frozen, PretrainedEEGPT, PretrainedEncoder
from eegdx.training.pretraining.starting import check_start, started, starting_inputs
from eegdx.training.recipe import ADAMW, COSINE, Optimisation, check_loss, named, with_arguments
from eegdx.training.settings import WEIGHTS, Adversary, Augmentation, Speed, callbacks_named, check_trainer, merged

if TYPE_CHECKING:
    from eegdx.training.batches.datamodules import EpochDataModule
    from eegdx.training.fusion import FusionModule
    from eegdx.training.modules import EpochModule
    from eegdx.training.trained import FusionModel, NeuralModel


@dataclass(frozen=True, kw_only=True)
class NeuralLearner(Learner):
    """Trains a network on epochs and averages its outputs over each subject.

    An epoch is a piece of signal. What Lightning calls an epoch, one round through the training data, is a pass.
    """

    trains_network: ClassVar[bool] = True

    network: Component = Component("eegdx.models.EEGNet")
    """The architecture, by `class_path`: one of `eegdx.models` or `braindecode.models`, or your own.

    It is a `torch.nn.Module` from (batch, channels, time) to (batch, outputs). Its arguments `n_chans`, `n_outputs`,
    `n_times`, `sfreq` and `chs_info` are filled in.
    """
    batch_size: int = 64
    """The number of epochs in one training step."""
    learning_rate: float = 0.002
    """The optimiser's learning rate at the start. By default it falls to zero over `trainer.max_epochs` passes."""
    weight_decay: float = 0.01
    """The optimiser's weight decay."""
    optimizer: Component = ADAMW
    """Any of torch's optimisers, or your own. It gets `learning_rate` and `weight_decay`, unless it states its own."""
    lr_scheduler: Component | None = COSINE
    """Any of torch's schedules, or your own. Null keeps the rate constant.

    The rate changes after each pass, or with `interval: step` among its arguments after each step. `OneCycleLR` and
    `CyclicLR` go by step unasked. For `ReduceLROnPlateau`, `monitor` names `validation_loss`, `train_loss` or another
    validation metric, and `mode` follows from it. A `total_steps` or `T_max` that you leave out is the length of the
    fit.

    The default and `ReduceLROnPlateau` take `warmup_steps`, over which the rate first rises in a straight line.
    """
    loss: Component | None = None
    """A `torch.nn.Module` of outputs and labels. Null is cross-entropy, or in regression the squared error."""
    class_weighted: bool = True
    """Whether each class counts the same in the loss, however many subjects it has."""
    focal_gamma: float = 0.0
    """0 gives cross-entropy. More gives focal loss, usually with 2, where epochs that are already right count less."""
    epochs_per_subject: int | None = 100
    """The largest number of a subject's epochs that is used in a pass, and in validation.

    Null uses all, and testing always does.
    """
    redraw_epochs: bool = True
    """Whether each pass draws a new sample from a subject who has more epochs than that."""
    augmentation: Augmentation = Augmentation()
    """Random changes to the training epochs."""
    monitor: Monitor = "loss"
    """The metric of the validation subjects that picks the best pass. In regression it is `loss` or `mae`."""
    patience: int | None = 10
    """Passes without a better `monitor` before training stops. Null trains to the end and keeps the last weights."""
    adversary: Adversary | None = None
    """Trains the network not to read confounds. It then trains for all its passes. Null leaves that out."""
    init_from: str | None = field(default=None, metadata=EXECUTION)
    """The starting weights: a folder that `pretrain` wrote, a study or one of its models or folds, or a checkpoint.

    They must not have seen any of this study's people. The study keeps a copy, so they may move afterwards. Null starts
    from random weights.
    """
    freeze: tuple[str, ...] = ()
    """The layers that keep the weights of `init_from`, by names that may hold `*`. `all` trains only the last layer."""
    trust_init_from: bool = field(default=False, metadata=EXECUTION)
    """Accept starting weights whose people cannot be known. The model's results then carry a caveat."""
    trainer: dict[str, Any] = field(default_factory=dict)
    """Arguments of Lightning's Trainer for this model. The study's `trainer` section wins over them."""
    speed: Speed = field(default=Speed(), metadata=EXECUTION)
    """Options for faster training on a GPU."""

    def __post_init__(self) -> None:
        require("batch_size", self.batch_size, self.batch_size >= 2, "2 or more")
        _settle_recipe(self)
        require("focal_gamma", self.focal_gamma, self.focal_gamma >= 0, "0 or more")
        check_loss(self.loss, self.focal_gamma)
        for name in ("epochs_per_subject", "patience"):
            value = getattr(self, name)
            require(name, value, value is None or value >= 1, "1 or more, or null")
        check_trainer(self.trainer)

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> "NeuralModel":
        from eegdx.training.batches.datamodules import EpochDataModule

        self._check_target(train)
        batching = _own(self, "batch_size epochs_per_subject redraw_epochs class_weighted augmentation")
        data = EpochDataModule(
            train, validation, data_on_device=self.speed.data_on_device, seed=context.seed, **batching
        )
        return self.fit_on(data, context)

    def fit_on(self, data: "EpochDataModule", context: FitContext) -> "NeuralModel":
        from eegdx.training.running.runner import Fit
        from eegdx.training.trained import NeuralModel

        # Validation subjects share the confound, so their metrics would pick a pass before the adversary took hold.
        patience, arguments = None if self.adversary else self.patience, self.trainers(context.trainer)[0]
        new_module = partial(started, self.module, data, self.init_from, self.freeze) if self.init_from else self.module
        fit = Fit(new_module, data, arguments, self, self.monitor, patience, starting_inputs(self.init_from))
        return NeuralModel.of(self.module(), arguments, data.signal, data.target, fit.weights(context))

    def module(self, **more: Any) -> "EpochModule":
        from eegdx.training.modules import EpochModule

        return EpochModule(**self.module_arguments(), **more)

    def module_arguments(self) -> dict[str, Any]:
        return _own(self, "network loss focal_gamma adversary speed") | vars(_optimisation(self))

    def load(self, folder: Path) -> "NeuralModel":
        from eegdx.training.trained import NeuralModel

        return NeuralModel.load(self.module(), self.trainer, folder)

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        self._check_target(data)
        from eegdx.training import devices
        from eegdx.training.batches.transforms import Transforms, check_mixing
        from eegdx.training.running import runner

        runner.check(self.trainers(trainer)[0], self.batch_size)
        with devices.contained():
            module = self.module()
            module.build(data.signal, data.target)
            module.build_loss(data.target, self.class_weighted)
            module.check_optimisation()
            check_start(module, self.init_from, self.freeze, self.trainers(trainer)[0])
        if Transforms(self.augmentation.transforms, data.signal).mixes:
            check_mixing(has_adversary=self.adversary is not None)

    def why_not_longer(self, trainer: Mapping[str, Any]) -> str | None:
        """Why a fit could not go on under a higher `max_epochs` as if it had been planned so, or None if it could."""
        return _why_not_longer(self, trainer)

    def inputs(self) -> Mapping[str, str]:
        return starting_inputs(self.init_from)

    def abilities(self) -> set[Ability]:
        return {"channel_importance"}

    def trainers(self, trainer: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
        return [merged(self.trainer, trainer)]

    def columns(self) -> Sequence[str] | None:
        return self.adversary.confounds if self.adversary else ()

    def as_regression(self) -> Self | None:
        monitor: Any = "loss" if self.monitor == "loss" else "mae"
        if self.adversary:
            return None
        schedule = _optimisation(self).schedule_for_regression()
        return replace(self, monitor=monitor, focal_gamma=0.0, loss=None, lr_scheduler=schedule)

    def predictors(self, signal: SignalInfo) -> Mapping[str, Sequence[str]]:
        return clean_channels(signal)

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        name, details = self.network.class_path.rpartition(".")[2], "; ".join(self.training_details(trainer))
        return f"the network {name}, trained on epochs ({details}), with its outputs averaged per subject"

    def training_details(self, trainer: Mapping[str, Any]) -> list[str]:
        arguments = self.trainers(trainer)[0]
        details = [
            *_optimisation(self).in_words(),
            f"batches of {self.batch_size}",
            f"up to {arguments['max_epochs']} passes",
        ]
        if self.epochs_per_subject:
            details.append(f"at most {self.epochs_per_subject} epochs per subject and pass")
        if self.loss:
            details.append(f"the loss {with_arguments(self.loss)}")
        if self.focal_gamma:
            details.append(f"focal loss with gamma {self.focal_gamma:g}")
        if changes := self.augmentation.in_words():
            details.append(f"augmentation by {', '.join(changes)}")
        for averager in callbacks_named(arguments, "WeightAveraging"):
            details.append(f"weights averaged by {averager.class_path.rpartition('.')[2]}")
        if self.adversary:
            details.append(f"an adversarial head against {' and '.join(self.adversary.confounds)}")
        elif self.patience and not callbacks_named(arguments, "StochasticWeightAveraging"):
            details.append(f"early stopping on the {self.monitor.replace('_', ' ')} of any inner validation subjects")
        return details

    def _check_target(self, data: Dataset) -> None:
        scores = ("loss", *metrics_for("monitor", data.target))
        require("monitor", self.monitor, self.monitor in scores, f"one of {', '.join(scores)} for a {data.target.task}")
        _optimisation(self).check_monitor(data.target)
        for name in self.adversary.confounds if self.adversary else ():
            data.require_covariate(name, f"adversary.confounds names {name!r}")


@dataclass(frozen=True, kw_only=True)
class FineTuningLearner(NeuralLearner):
    """Trains a pretrained encoder further, at its own learning rate, under the head `network`."""

    encoder: PretrainedEncoder = PretrainedEEGPT()
    """The pretrained encoder, by `class_path`."""
    encoder_learning_rate: float = 5e-5
    """The encoder's learning rate. `learning_rate` is that of the head."""
    network: Component = Component("eegdx.models.FusionHead")
    """The head that turns the encoder's embedding into outputs, by `class_path`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require("encoder_learning_rate", self.encoder_learning_rate, self.encoder_learning_rate > 0, "a number above 0")

    def module(self, **more: Any) -> "EpochModule":
        return super().module(**_own(self, "encoder encoder_learning_rate"), **more)

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        self.encoder.check(data, trainer)
        super().check(data, trainer)

    def trainers(self, trainer: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
        return [merged(self.encoder.default_trainer, self.trainer, trainer)]

    def free_disk(self, folder: Path, trainer: Mapping[str, Any]) -> None:
        """A checkpoint stays whole only if a higher `max_epochs` could go on from it."""
        from eegdx.training.running.slimming import slim_checkpoints

        if self.why_not_longer(trainer):
            slim_checkpoints(folder)

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        tuned = f"{self.encoder.in_words(trainer)}, fine-tuned at a learning rate of {self.encoder_learning_rate:g}"
        return f"{tuned} under {super().in_words(trainer)}"

    def caveats(self) -> Sequence[str]:
        return self.encoder.caveats()

    def inputs(self) -> Mapping[str, str]:
        return {**self.encoder.inputs(), **super().inputs()}


@dataclass(frozen=True, kw_only=True)
class TrainedEncoder(NeuralLearner, Encoder):
    """An `encoder` for `FusionLearner`: a network that is trained on the fold's training subjects and then frozen."""

    def fit_frozen(self, train: Dataset, validation: Dataset, context: FitContext) -> Frozen:
        def log(values: Mapping[str, float]) -> None:
            if context.log:
                context.log({f"encoder/{name}": value for name, value in values.items()})

        folder = context.folder and context.folder / "encoder"
        logger = context.logger and partial(context.logger, prefix="encoder")
        own = replace(context, folder=folder, log=context.log and log, logger=logger)
        return _frozen(self.fit(train, validation, own))

    def load_frozen(self, folder: Path) -> Frozen:
        return _frozen(self.load(folder / "encoder"))


@dataclass(frozen=True, kw_only=True)
class FusionLearner(Learner):
    """Trains a small classifier, the head, on a frozen encoder's embedding of each epoch joined to its biomarkers."""

    trains_network: ClassVar[bool] = True

    encoder: Encoder = PretrainedEEGPT()
    """The encoder, by `class_path`: a pretrained one, or a `TrainedEncoder`."""
    features: FeatureSet | None = field(default_factory=lambda: FeatureSet(preset="emdd"))
    """The candidate biomarkers. Null takes the study's features."""
    k: int = 20
    """How many of the candidates are joined to the embedding. With 0 the head sees the embedding alone."""
    rank_with_validation: bool = False
    """Whether the subjects held out for early stopping also help to rank the biomarkers, as in E-MDD."""
    epochs_per_recording: int | None = None
    """The largest number of a recording's epochs that is used, evenly spaced in time, in training and in testing."""
    widths: tuple[int, int] = (256, 64)
    """The numbers of units in the head's two hidden layers."""
    drop_prob: float = 0.3
    """The head's dropout probability."""
    batch_size: int = 64
    """The number of epochs in one training step of the head."""
    learning_rate: float = 0.001
    """The head's learning rate at the start."""
    weight_decay: float = 0.01
    """The head's weight decay."""
    optimizer: Component = ADAMW
    """The head's optimiser, as in `NeuralLearner`."""
    lr_scheduler: Component | None = COSINE
    """The head's schedule, as in `NeuralLearner`. Null keeps the rate constant."""
    loss: Component | None = None
    """A `torch.nn.Module` of outputs and labels. Null is cross-entropy, or in regression the squared error."""
    patience: int | None = 10
    """Passes without a better validation loss before training stops. Null trains to the end."""
    trainer: dict[str, Any] = field(default_factory=dict)
    """Arguments of Lightning's Trainer for the head. The study's `trainer` section wins over them."""

    def __post_init__(self) -> None:
        require("k", self.k, self.k >= 0, "0 or more")
        cap = self.epochs_per_recording
        require("epochs_per_recording", cap, cap is None or cap >= 1, "1 or more, or null")
        require("widths", list(self.widths), min(self.widths) >= 1, "two numbers of 1 or more")
        require("drop_prob", self.drop_prob, 0 <= self.drop_prob < 1, "a share from 0 to below 1")
        _settle_recipe(self)
        NeuralLearner(**_own(self, "batch_size patience trainer"))

    @property
    def candidates(self) -> FeatureSet:
        return self.features or FeatureSet(preset="emdd")

    def fit(self, train: Dataset, validation: Dataset, context: FitContext) -> "FusionModel":
        from eegdx.training.batches.datamodules import EpochDataModule
        from eegdx.training.devices import placement
        from eegdx.training.running.checkpoints import load_tensors
        from eegdx.training.running.runner import Fit
        from eegdx.training.trained import FusionModel

        # A fold with a trained encoder has two checkpoints. Either may be given as `ckpt_path`.
        given, without = context.ckpt_path and load_tensors(context.ckpt_path), replace(context, ckpt_path=None)
        of_encoder = (
            self.encoder.trainers({}) and isinstance(given, dict) and "k" not in given.get("hyper_parameters", ())
        )
        (encoder, save), embeddings = self._encoder(train, validation, context if of_encoder else without)
        module, arguments = self._module(encoder), self.trainers(context.trainer)[0]
        data = EpochDataModule(train, validation, batch_size=self.batch_size, seed=context.seed)
        [module.embedding_device, *_], precision = placement(arguments)
        module.embeddings = embeddings
        module.learn(data, precision)
        # So small a head would only be slowed by a second device.
        fit = Fit(lambda: module, data, arguments, self, "loss", self.patience, {"inputs": module.inputs_key()})
        weights = fit.weights(without if of_encoder else context, one_device=True)
        (trained := self._module(encoder)).embeddings = embeddings
        return FusionModel.with_head(
            trained, module.learned, train.target, weights, trainer=arguments, save_encoder=save
        )

    def load(self, folder: Path) -> "FusionModel":
        from eegdx.training.trained import FusionModel

        encoder, save = self.encoder.load_frozen(folder)
        return FusionModel.load_head(self._module(encoder), folder, trainer=self.trainer, save_encoder=save)

    def check(self, data: Dataset, trainer: Mapping[str, Any]) -> None:
        if self.k:
            count = len(self.candidates.epoch_index(data.signal))
            require("k", self.k, self.k <= count, f"at most {count}, the number of features that an epoch has")
        self.encoder.check_frozen(data.signal)
        self.encoder.check(data, trainer)
        from eegdx.training.losses import NamedLoss
        from eegdx.training.optimisation import try_out
        from eegdx.training.running import runner

        runner.check(self.trainers(trainer)[0], self.batch_size)
        _optimisation(self).check_monitor(data.target)
        try_out(_optimisation(self))
        if self.loss:
            NamedLoss(self.loss, data.target, class_weighted=True)

    def why_not_longer(self, trainer: Mapping[str, Any]) -> str | None:
        of_encoder = self.encoder.why_not_longer(trainer) if isinstance(self.encoder, NeuralLearner) else None
        return of_encoder or _why_not_longer(self, trainer)

    def prepare(self, recording: CleanRecording, signal: SignalInfo, trainer: Mapping[str, Any]) -> None:
        if self.k:
            self.candidates.prepare(recording, signal)
        chosen = evenly_spaced(recording.n_epochs, self.epochs_per_recording)
        self.encoder.prepare_embeddings(recording, signal, chosen, self.trainers(trainer)[0])

    def abilities(self) -> set[Ability]:
        return {"channel_importance", "evidence"} if self.k else {"channel_importance"}

    def trainers(self, trainer: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
        return [merged(self.encoder.default_trainer, self.trainer, trainer), *self.encoder.trainers(trainer)]

    def distributed_trainers(self, trainer: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
        return self.encoder.trainers(trainer)

    def encoder_gpus(self) -> Sequence[Mapping[str, Any]]:
        return self.encoder.own_gpu()

    def columns(self) -> Sequence[str] | None:
        return self.encoder.columns()

    def head_digest(self, folder: Path) -> str:
        """A digest of the head that is stored in `folder`. It changes when the model is trained again."""
        return file_digest(folder / WEIGHTS)

    def predictors(self, signal: SignalInfo) -> Mapping[str, Sequence[str]]:
        biomarkers = {"candidate biomarkers": list(self.candidates.epoch_index(signal).label)} if self.k else {}
        return {"channels of clean EEG, which the encoder embeds": signal.ch_names} | biomarkers

    def in_words(self, trainer: Mapping[str, Any]) -> str:
        biomarkers = f"the {self.k} biomarkers that ranked best in the training subjects" if self.k else "no biomarker"
        cap = f", on at most {self.epochs_per_recording} epochs of a recording" if self.epochs_per_recording else ""
        details = [*_optimisation(self).in_words(), f"up to {self.trainers(trainer)[0]['max_epochs']} passes"]
        if self.loss:
            details.append(f"the loss {with_arguments(self.loss)}")
        return (
            f"a perceptron with hidden layers of {self.widths[0]} and {self.widths[1]} units{cap} "
            f"({'; '.join(details)}), which joined "
            f"{biomarkers} to the embedding of a frozen encoder: {self.encoder.in_words(trainer)}"
        )

    def caveats(self) -> Sequence[str]:
        return self.encoder.caveats()

    def inputs(self) -> Mapping[str, str]:
        return self.encoder.inputs()

    def _module(self, encoder: Any) -> "FusionModule":
        from eegdx.training.fusion import FusionModule

        own = _own(self, "k rank_with_validation epochs_per_recording widths drop_prob loss")
        return FusionModule(encoder, features=self.candidates, **own, **vars(_optimisation(self)))

    def _encoder_key(self, train: Dataset, validation: Dataset, context: FitContext) -> object:
        if context.folder or context.ckpt_path or context.log:
            return object()
        return repr((self.encoder, self.epochs_per_recording, context.seed, context.trainer)), train, validation

    # Trying one head after another on the same subjects needs one encoder, and one embedding of each epoch.
    @cached(LRUCache(1), key=_encoder_key)
    def _encoder(self, train: Dataset, validation: Dataset, context: FitContext) -> tuple[Frozen, dict[Any, Any]]:
        return self.encoder.fit_frozen(train, validation, context), {}


def _settle_recipe(learner: NeuralLearner | FusionLearner) -> None:
    """Spell the three classes out in full, so that a study stores the same however they were written."""
    for key in ("optimizer", "lr_scheduler", "loss"):
        object.__setattr__(learner, key, named(key, getattr(learner, key)))
    _optimisation(learner)


def _optimisation(learner: NeuralLearner | FusionLearner) -> Optimisation:
    return Optimisation.read(vars(learner), type(learner))


def _why_not_longer(learner: NeuralLearner | FusionLearner, trainer: Mapping[str, Any]) -> str | None:
    from eegdx.training.schedules import why_length_matters

    return why_length_matters(learner.lr_scheduler, learner.trainers(trainer)[0])


def _frozen(model: "NeuralModel") -> Frozen:
    return model.module, partial(_save_encoder, model)


def _save_encoder(model: "NeuralModel", folder: Path) -> None:
    model.save(folder / "encoder")


def _own(learner: Learner, names: str) -> dict[str, Any]:
    return {name: getattr(learner, name) for name in names.split()}
