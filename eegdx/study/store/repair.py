"""Sets damaged files aside, and withdraws the work that they belong to, so that `fit` makes it again."""

from collections.abc import Collection

from eegdx.core.io import ledger
from eegdx.study.steps.plan import FEATURES, analysis_step, runner_of
from eegdx.study.store.folder import FINISHED, Manifest, StudyFolder


def repair(folder: StudyFolder, manifest: Manifest, own_children: Collection[str]) -> None:
    """`own_children` are the config's child studies, which repair themselves. Others belong to analyses."""
    runner = runner_of(folder, manifest)
    for path in folder.changed_files():
        maker = runner.maker(path)
        if maker == FEATURES:
            continue  # `fit` neither reads nor makes them.
        match path.relative_to(folder.path).parts:
            case ("folds", model, index, *_):
                runner.withdraw(["models"])
                ledger.remove([folder.model(model) / index / FINISHED])
            case ("analyses", name, *inside):
                runner.withdraw([analysis_step(name).name])
                is_by_product = len(inside) > 1 and inside[0] != "computed"
                if is_by_product:  # A kept result would hide that it is gone.
                    ledger.discard(folder.analysis(name) / "computed")
            case _ if maker:
                runner.withdraw([maker.name])
        ledger.remove([path])
    ledger.complete_inventory(folder.path)
    if _has_lost_fold(folder, manifest):
        runner.withdraw(["models"])
    children = [StudyFolder(path) for path in folder.path.glob("studies/*/") if path.name not in own_children]
    if any(child.changed_files() for child in children):
        runner.withdraw([analysis_step(name).name for name in manifest.analyses])


def _has_lost_fold(folder: StudyFolder, manifest: Manifest) -> bool:
    """Whether a fold's predictions were deleted. Training it again need not give the same ones."""
    folds = range(manifest.n_folds)
    paths = [folder.fold(model, index) / FINISHED for model in manifest.shown_models for index in folds]
    return any(not path.exists() and ledger.is_ours(path) for path in paths)
