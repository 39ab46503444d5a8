"""The folds and the kept computations of a study of format 1, which `fit` brings up to date."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from eegdx.core.errors import UserError
from eegdx.core.io import ledger
from eegdx.core.io.files import read_json, write_json
from eegdx.data.dataset import Dataset
from eegdx.learning import Learner
from eegdx.learning.importance import INTEGRATED_GRADIENTS, TREE_SHAP
from eegdx.learning.protocols import corrections_of
from eegdx.study.store.folder import FINISHED, MANIFEST, Manifest, StudyFolder

_FIRST_RELEASE = "0.1.0"
_LEANING = "probabilities lean to the commonest class until it is redone"
_UNSHRUNK = "predictions are not shrunk towards the mean until it is redone"


def migrate_work(folder: StudyFolder) -> None:
    """Call it under the study's lock, once its files are in the ledger.

    Each file is replaced atomically, and the manifest is written later. So after an interruption this runs again.
    """
    # A study keeps the versions that it was begun with, also after a later release has raised its format.
    if not folder.exists or folder.manifest().versions["eegdx"] != _FIRST_RELEASE:
        return
    if read_json(folder.path / MANIFEST)["format"] >= 3:
        return
    for fold in folder.path.glob("folds/*/*/"):
        for path in fold.glob("integrated_gradients-*.json"):
            _migrate_importances(path)
        if not (fold / FINISHED).exists():
            for path in fold.rglob("last.ckpt"):
                _migrate_checkpoint(path)
    for path in folder.path.glob("analyses/*/computed/*.json"):
        _migrate_importances(path)


def with_lasting_caveats(
    manifest: Manifest, folder: StudyFolder, learners: Mapping[str, Learner], data: Dataset
) -> Manifest:
    """Tabular models of format 1 lack the corrections that the methods name. Only training them again adds those."""
    if manifest.versions["eegdx"] != _FIRST_RELEASE:
        return manifest
    if data.target.is_regression:
        correction, caveat = b'"shrinkage"', _UNSHRUNK
    else:
        correction, caveat = b'"odds"', _LEANING
    caveats = dict(manifest.shown_models)
    for name, learner in learners.items():
        is_uncorrected = any(correction not in path.read_bytes() for path in folder.model(name).rglob("tabular.json"))
        if is_uncorrected and corrections_of(learner, data):
            caveats[name] += (caveat,)
    return replace(manifest, shown_models=caveats)


def _migrate_importances(path: Path) -> None:
    """Format 1 named no method. It also kept failures that pass, such as too little memory."""
    try:
        record = read_json(path)
    except UserError:
        return  # `fit` deals with damaged files.
    if not isinstance(record, dict) or not {"importance", "subjects"} <= set(record) or "method" in record:
        return
    if record.get("failure"):
        ledger.remove([path])
    elif ledger.is_ours(path):
        method = INTEGRATED_GRADIENTS if "completeness_error" in record else TREE_SHAP
        write_json(path, record | {"method": method})


def _migrate_checkpoint(path: Path) -> None:
    """Format 1 identified a fit's subjects by names in the cache that have changed. The manifest checks them too."""
    from eegdx.training.running.checkpoints import load_tensors, save_tensors

    try:
        checkpoint = load_tensors(path)
    except UserError:
        return  # The fit starts again.
    is_format_1 = "hyper_parameters" not in checkpoint
    if is_format_1 and "subjects" in checkpoint.get("identity", {}):
        del checkpoint["identity"]["subjects"]
        save_tensors(checkpoint, path)
