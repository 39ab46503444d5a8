"""Says where a setting goes that stands where LightningCLI would have it."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from eegdx.core.errors import UserError
from eegdx.training.learners import NeuralLearner

_OF_NETWORKS = [field.name for field in fields(NeuralLearner) if field.name != "trainer"]


def refuse_misplaced(content: Mapping[str, Any]) -> None:
    """LightningCLI has one model, and a study may have several, each with its own optimiser and batches."""
    data = content.get("data")
    misplaced = [name for name in _OF_NETWORKS if name in content]
    if isinstance(data, Mapping) and "batch_size" in data:
        misplaced.append("batch_size")
    if misplaced:
        key = f"models.{_a_network(content.get('models'))}.{misplaced[0]}"
        raise UserError(f"{misplaced[0]} is a setting of each network. Set {key} instead, as with the option --{key}.")
    if "seed_everything" in content:
        raise UserError("seed_everything is not a setting. Set seed instead.")


def _a_network(models: Any) -> str:
    for name, model in models.items() if isinstance(models, Mapping) else ():
        class_path = model.get("class_path") if isinstance(model, Mapping) else model
        if str(class_path).startswith("eegdx.training."):
            return str(name)
    return "NAME"
