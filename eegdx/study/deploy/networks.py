"""A bundle's trained networks, as Lightning modules and as ONNX files."""

from collections.abc import Collection, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from eegdx.core.config.components import only_from
from eegdx.core.errors import UserError
from eegdx.core.io.files import replacing
from eegdx.core.progress import log, progress
from eegdx.core.words import listed
from eegdx.learning import Model
from eegdx.report.facts import ModelFacts
from eegdx.study.deploy.sources import Choice, open_bundle

ONNX = "onnx"
CARD_SECTION = f"""
## ONNX

`{ONNX}/` has a file for each network and fold. It takes `microvolts`, clean epochs of shape (batch, channels, time),
and gives each epoch's logits, or its predicted value. A fusion model also takes each epoch's `biomarkers`. The file's
metadata names the channels, classes and biomarkers in order. It cleans no recording, and makes none of the checks by
which `eegdx predict` withholds a prediction.
"""


def trained_module(source: Path, model: str, fold: int | None, allow: Collection[str]) -> Any:
    """The model's LightningModule in that fold, or else in the first."""
    bundle = open_bundle(source, Choice(fold, [model], allow))
    with only_from(allow):
        stored = bundle.stored(model)[0]
        module = stored.model().innermost().lightning_module(bundle.facts.signal)
    if module is not None:
        return module
    members = stored.learner.needs()
    remedy = f" Ask for one of its members: {', '.join(members)}." if members else ""
    raise UserError(f"In fold {stored.fold.index} the model {model} is not one network, so it has no module.{remedy}")


def require_onnx() -> None:
    for package in ("onnx", "onnxscript", "onnxruntime"):
        if find_spec(package) is None:
            raise UserError(f"--onnx needs the package {package}. Install it with: pip install 'eegdx[onnx]'")


def write_onnx(models: Mapping[str, Sequence[Model]], facts: ModelFacts, folder: Path) -> None:
    """`models` holds one for each of the facts' folds. A tuned model may be a network in only some of them."""
    from eegdx.training.onnx import as_onnx

    fitted = [(name, fold, model) for name in models for fold, model in zip(facts.folds, models[name], strict=True)]
    without: dict[str, list[int]] = {}
    for name, fold, model in progress(fitted, "ONNX", len(fitted)):
        module = model.innermost().lightning_module(facts.signal)
        if module is None:
            without.setdefault(name, []).append(fold)
            continue
        try:
            content = as_onnx(module, {"caveats": facts.models[name], "simulated": facts.simulated})
        except UserError as error:
            raise UserError(
                f"The model {name} cannot be written as ONNX. {error} Leave out --onnx, or choose others with --model."
            ) from error
        with replacing(folder / ONNX / f"{name}-fold-{fold}.onnx") as partial:
            partial.write_bytes(content)
    if sum(map(len, without.values())) == len(fitted):
        raise UserError(f"--onnx writes single networks, and there is none among: {', '.join(models)}. Leave it out.")
    for name, folds in without.items():
        where = "" if len(folds) == len(facts.folds) else f" in fold {listed(map(str, folds))}"
        log.info("The model %s is not one network%s, so it has no ONNX file.", name, where)
