"""Lets a study that `starter/quick` made before it had the model `shape` go on with the ensemble that it has."""

from dataclasses import replace

from eegdx.core.progress import log
from eegdx.learning import Ensemble
from eegdx.study.config import Config
from eegdx.study.store.folder import StudyFolder

_ENSEMBLE = "ensemble"
_FIRST_MEMBERS = ("xgboost", "spectrum", "tangent")
_ADDED = "shape"


def with_stored_members(config: Config, folder: StudyFolder) -> Config:
    """Another member would change the study's result, and void its evaluations, so that takes `redo`."""
    ensemble = config.models.get(_ENSEMBLE)
    if not isinstance(ensemble, Ensemble) or ensemble.members != (*_FIRST_MEMBERS, _ADDED):
        return config
    stored = folder.manifest().models
    if _ENSEMBLE not in stored or _ADDED in stored or not any(map(folder.has_training, stored)):
        return config
    if tuple(stored[_ENSEMBLE]["learner"].get("init_args", {}).get("members", ())) != _FIRST_MEMBERS:
        return config
    if {_ENSEMBLE, _ADDED} & set(config.redo):
        return config
    log.info("This study keeps its ensemble of three models. To add the model `shape`, give --redo ensemble.")
    models = {name: learner for name, learner in config.models.items() if name != _ADDED}
    return replace(config, models=models | {_ENSEMBLE: replace(ensemble, members=_FIRST_MEMBERS)})
