"""Models on other labs' cohorts, what `predict` withholds and what `calibrate` repairs, on 16 shared channels.

Run as `python -m benchmarks.external DATA WORK [PART ...]`, by default with all of `PARTS`. DATA holds moscow/,
semmelweis/ and thessaloniki/, each with a cohort.csv, and mumtaz/. WORK keeps the studies and the cache, so a second
run trains nothing.
"""

import logging
import sys
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from itertools import permutations, product
from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import eegdx
from benchmarks.simulated_labs import LABS, write_lab
from eegdx.evaluation.clinical.conformal import Guarantee
from eegdx.study.deploy.admission import admit
from eegdx.study.deploy.calibrate import FEWEST_CONTROLS
from eegdx.study.deploy.newcomers import read_newcomers
from eegdx.study.deploy.predict import predict
from eegdx.study.deploy.sources import Choice, open_bundle
from eegdx.study.deploy.withholding import check_recordings

CHANNELS = ["F7", "F3", "F4", "F8", "T7", "C3", "Cz", "C4", "T8", "P7", "P3", "Pz", "P4", "P8", "O1", "O2"]
COHORTS = {
    "moscow": "moscow/cohort.csv",
    "semmelweis": "semmelweis/cohort.csv",
    "mumtaz": "mumtaz",
    "thessaloniki": "thessaloniki/cohort.csv",
}
HEALTHY = ("control", "H")
OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
NOISES = 20
PRIMARY = "ensemble"
REDRAWS = 200
SIMULATIONS, SEEDS = 10, 3
PARTS = ("scores", "default", "signal", "calibrated", "simulated", "nonsense", "travelling")


def settings_of(cohort: str, data: Path) -> dict[str, Any]:
    settings = {"data.path": str(data / COHORTS[cohort]), "data.channels": CHANNELS}
    if cohort == "thessaloniki":
        settings["data.select.diagnosis"] = ["control", "alzheimers"]
    return settings


def fit(cohort: str, model: str, data: Path, work: Path) -> eegdx.Study:
    return fit_to(settings_of(cohort, data), cohort, model, work)


def fit_to(settings: dict[str, Any], name: str, model: str, work: Path) -> eegdx.Study:
    places = {"out": str(work / f"{name}-{model}"), "cache": str(work / "cache"), "workers": 1}
    return eegdx.fit(f"starter/{model}", {"analyses.confounds.refit": "never"}, settings, places)


def external_scores(data: Path, work: Path) -> None:
    for trained, tested in permutations(("moscow", "semmelweis")):
        for model in ("trees", "eegnet"):
            study = fit(trained, model, data, work)
            evaluation = study.evaluate(data / COHORTS[tested], cache=work / "cache", workers=1)
            print(f"\n{trained} to {tested}", *evaluation.summary.splitlines()[:5], sep="\n", flush=True)


def used(study: eegdx.Study) -> pd.DataFrame:
    return study.table("recordings").query("status == 'used'").set_index("path")


def scores_of(model: Path, files: Iterable[str], work: Path, fold: int | None = None) -> pd.DataFrame:
    """The ensemble's `status`, `score` and `predicted` by path, as `predict --force` gives them.

    Most of that command's time goes into each score's uncertainty, which is not needed here. A file that fails has no
    status, and so counts as not scored.
    """
    bundle = open_bundle(model, Choice(fold, [PRIMARY]))
    newcomers = read_newcomers(bundle, [*map(Path, files)], work / "cache")
    with tempfile.TemporaryDirectory() as scratch:
        admitted = admit(bundle, newcomers.data, newcomers.setups, Path(scratch))
        predictions, _ = admitted.predict(PRIMARY, admitted.data, "subject")
    classes = np.array(bundle.facts.target.classes)
    columns = {"score": predictions.outputs[:, 1], "predicted": classes[predictions.predicted]}
    table = pd.DataFrame(columns, list(predictions.subjects))
    table["status"] = check_recordings(admitted, newcomers, force=True).status
    return newcomers.inputs[["path"]].join(table).set_index("path")


def show(title: str, table: pd.DataFrame) -> None:
    print("", title, table.to_string(float_format="{:.3f}".format), sep="\n", flush=True)


def other_labs(title: str, studies: dict[str, eegdx.Study], work: Path) -> None:
    rows = {}
    for trained, tested in permutations(studies, 2):
        files = used(studies[tested])
        healthy = scores_of(studies[trained].path, files.index[files.label.isin(HEALTHY)], work)
        is_ill, has_passed = ~healthy.predicted.isin(HEALTHY), healthy.status == "ok"
        rows[trained, tested] = {
            "healthy": len(healthy),
            "other_setup": (healthy.status == "other_setup").sum(),
            "scored": has_passed.sum(),
            "ill if forced": is_ill.sum(),
            "returned as ill": (is_ill & has_passed).sum(),
        }
    table = pd.DataFrame(rows).T
    table.loc[("all", "pairs"), :] = table.sum()
    show(title, table.astype(int).assign(share=table["returned as ill"] / table.healthy))


def with_one_header(name: str, study: eegdx.Study, work: Path) -> Path:
    """The study's files as FIF with the same rate and labels, so that only their signal tells the labs apart."""
    folder, files = work / f"{name}-rewritten", used(study)
    if not (folder / "cohort.csv").exists():
        folder.mkdir(exist_ok=True)
        for number, path in enumerate(files.index):
            volts, sfreq = shared_channels(path)
            raw = mne.io.RawArray(volts, mne.create_info(CHANNELS, sfreq, "eeg"))
            raw.resample(128).save(folder / f"{number}_raw.fif", overwrite=True)
        paths = [f"{number}_raw.fif" for number in range(len(files))]
        table = pd.DataFrame({"subject": files.subject.to_numpy(), "path": paths, "diagnosis": files.label.to_numpy()})
        table.to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


def shared_channels(path: str) -> tuple[np.ndarray, float]:
    raw = mne.io.read_raw(path)
    labels = [label.removeprefix("EEG ").removesuffix("-LE").capitalize() for label in raw.ch_names]
    rows = [[OLD_NAMES.get(label, label) for label in labels].index(channel) for channel in CHANNELS]
    return raw.get_data(rows), raw.info["sfreq"]


def calibrated_labs(studies: dict[str, eegdx.Study], work: Path) -> None:
    pairs = permutations(studies, 2)
    table = pd.DataFrame({pair: calibrated_lab(studies[pair[0]], studies[pair[1]], work, pair) for pair in pairs}).T
    table.loc[("all", "pairs"), :] = table.mean()
    show("After calibrate", table)


def calibrated_lab(trained: eegdx.Study, tested: eegdx.Study, work: Path, pair: tuple[str, str]) -> dict[str, float]:
    """The rates after one calibration on the fewest controls, and their means over further thresholds."""
    rng = np.random.default_rng([list(COHORTS).index(name) for name in pair])
    files = used(tested)
    is_healthy = files.label.isin(HEALTHY)
    controls = rng.choice(files.index[is_healthy], FEWEST_CONTROLS, replace=False).tolist()
    with tempfile.TemporaryDirectory() as out:
        model = trained.calibrate(controls, out=out, models=PRIMARY, cache=work / "cache")
        scored = scores_of(model.path, files.index.drop(controls), work)
    means = redrawn(scored, is_healthy, rng)["redrawn"]
    return rates(scored, is_healthy[scored.index]) | {f"{name}, redrawn": mean for name, mean in means.items()}


def rates(scored: pd.DataFrame, is_healthy: pd.Series) -> dict[str, float]:
    """Those called ill are a share of those who are scored."""
    has_passed, is_ill = scored.status == "ok", ~scored.predicted.isin(HEALTHY)
    return {
        "controls scored": has_passed[is_healthy].mean(),
        "patients scored": has_passed[~is_healthy].mean(),
        "controls called ill": is_ill[is_healthy & has_passed].mean(),
        "patients called ill": is_ill[~is_healthy & has_passed].mean(),
    }


def redrawn(scored: pd.DataFrame, is_healthy: pd.Series, rng: np.random.Generator) -> dict[str, dict[str, float]]:
    """The mean rates over thresholds from twelve controls at a time. A single threshold says little about the mean."""
    passed = scored.score[scored.status == "ok"]
    healthy, ill = passed[is_healthy[passed.index]].to_numpy(), passed[~is_healthy[passed.index]].to_numpy()
    shuffled = rng.permuted(np.tile(healthy, (REDRAWS, 1)), axis=1)
    controls, others = shuffled[:, :12], shuffled[:, 12:]
    thresholds = {
        "redrawn": np.array([[Guarantee(0.9, 12).threshold(row)] for row in controls]),
        "redrawn, the highest of twelve": controls.max(axis=1, keepdims=True),
        "from all controls": Guarantee(0.9, len(healthy)).threshold(healthy),
    }
    return {
        rule: {"controls called ill": (others > threshold).mean(), "patients called ill": (ill > threshold).mean()}
        for rule, threshold in thresholds.items()
    }


def simulated_labs(work: Path) -> None:
    """The same new people are recorded at home and in each lab, so that only the lab differs."""
    rows, rng = [], np.random.default_rng(0)
    for seed in range(SIMULATIONS):
        home = write_lab(work / f"simulated-{seed}-training", "home", 60, seed)
        study = fit_to({"data.path": str(home)}, f"simulated-{seed}", "quick", work)
        for lab in LABS:
            cohort = write_lab(work / f"simulated-{seed}-{lab}", lab, 84, 100 + seed)
            files = pd.read_csv(cohort).set_index("path")
            is_healthy = files.diagnosis.isin(HEALTHY)
            if lab == "home":
                stage, scored = "as trained", scores_of(study.path, files.index, work)
            else:
                controls = rng.choice(files.index[is_healthy], 12, replace=False).tolist()
                with tempfile.TemporaryDirectory() as out:
                    calibrated = study.calibrate(controls, out=out, models=PRIMARY, cache=work / "cache")
                    stage, scored = "calibrated", scores_of(calibrated.path, files.index.drop(controls), work)
            by_rule = {stage: rates(scored, is_healthy[scored.index])} | redrawn(scored, is_healthy, rng)
            rows += [{"seed": seed, "lab": lab, "threshold": rule} | shares for rule, shares in by_rule.items()]
    table = pd.DataFrame(rows).set_index("seed")
    at_home = table.query("threshold == 'as trained'")["patients called ill"]
    table["loss"] = at_home[table.index].to_numpy() - table["patients called ill"]
    by_lab = table.groupby(["lab", "threshold"], sort=False)
    means = by_lab.mean().assign(error=by_lab.loss.sem())
    show("Simulated labs, with the loss of sensitivity against home and its standard error over seeds", means)


def travelling(data: Path, work: Path) -> None:
    """The ensemble with and without a linear model of the spectrum's shape. Inside a cohort, it is cross-validated."""
    members = ["xgboost", "spectrum", "tangent"]
    models = {
        "shape": {"class_path": "eegdx.tabular.LinearLearner", "init_args": {"features": {"preset": "shape"}}},
        "without": {"class_path": "eegdx.learning.Ensemble", "init_args": {"members": members}},
        "with": {"class_path": "eegdx.learning.Ensemble", "init_args": {"members": [*members, "shape"]}},
    }
    aucs = []
    for seed in range(SEEDS):
        changes = {"seed": seed, "models": models | {PRIMARY: None}, "analyses.confounds": None}
        studies = {name: fit_to(settings_of(name, data) | changes, f"{name}-{seed}", "quick", work) for name in COHORTS}
        for trained, tested in product(studies, repeat=2):
            if trained == tested:
                by_model = studies[trained].metrics.query("level == 'subject' and metric == 'auc'")
                values = by_model.set_index("model").value[list(models)].to_dict()
            else:
                files = used(studies[tested])
                paths, is_ill = [*map(Path, files.index)], ~files.label.isin(HEALTHY)
                table = predict(
                    studies[trained].path, paths, models=list(models), force=True, cache=work / "cache"
                ).table
                scores = table.pivot_table("score", "path", "model")
                values = {model: roc_auc_score(is_ill[scores.index], scores[model]) for model in models}
            aucs.append(
                {"where": "inside" if trained == tested else "across", "pair": f"{trained} to {tested}"} | values
            )
    table = pd.DataFrame(aucs).assign(gain=lambda table: table["with"] - table["without"])
    for keys in (["where", "pair"], ["where"]):
        print("", table.groupby(keys).mean(numeric_only=True).round(3).to_string(), sep="\n", flush=True)


def own_subjects(name: str, study: eegdx.Study, work: Path) -> None:
    """Each through the one fold that has not seen them."""
    paths = used(study).reset_index().set_index("subject").path
    tests = study.table("splits").query("role == 'test'").groupby("fold").subject
    status = pd.concat(scores_of(study.path, paths[subjects], work, fold=fold).status for fold, subjects in tests)
    print(f"{name}: {(status == 'ok').sum()} of its {len(status)} test subjects are scored", flush=True)


def nonsense(name: str, study: eegdx.Study, work: Path) -> None:
    """White noise, sines, and every one of the study's own files with its 16 labels shuffled.

    Give a study of the rewritten files. They have the same header as these, so only the signal can withhold any.
    """
    rng, seconds = np.random.default_rng(0), np.arange(60 * 128) / 128
    (folder := work / f"{name}-nonsense").mkdir(exist_ok=True)

    def write(kind: str, number: int, volts: np.ndarray, sfreq: float = 128.0) -> None:
        raw = mne.io.RawArray(volts, mne.create_info(CHANNELS, sfreq, "eeg"))
        raw.save(folder / f"{kind}-{number}_raw.fif", overwrite=True)

    for number in range(NOISES):
        size = rng.uniform(5e-6, 40e-6)
        write("noise", number, size * rng.standard_normal((16, len(seconds))))
        phases = 2 * np.pi * (rng.uniform(2, 30) * seconds + rng.random((16, 1)))
        write("sine", number, size * np.sin(phases))
    for number, path in enumerate(used(study).index):
        volts, sfreq = shared_channels(path)
        write("shuffled", number, rng.permutation(volts)[:, : round(60 * sfreq)], sfreq)
    for kind in ("noise", "sine", "shuffled"):
        files = sorted(folder.glob(f"{kind}-*"))
        scored = predict(study.path, files, models=[PRIMARY])
        answered = scored.table.score.notna().sum()
        print(f"{name}, {kind}: {answered} of {len(files)} scored, {len(scored.failures)} refused", flush=True)


def main(data: Path, work: Path, parts: Sequence[str]) -> None:
    if "scores" in parts:
        external_scores(data, work)
    if "simulated" in parts:
        simulated_labs(work)
    if "travelling" in parts:
        travelling(data, work)
    if not {"default", "signal", "calibrated", "nonsense"} & set(parts):
        return
    studies = {name: fit(name, "quick", data, work) for name in COHORTS}
    if "default" in parts:
        other_labs("Other labs' healthy people, by default", studies, work)
        for name, study in studies.items():
            own_subjects(name, study, work)
    if "calibrated" in parts:
        calibrated_labs(studies, work)
    if not {"signal", "nonsense"} & set(parts):
        return
    tables = {name: with_one_header(name, study, work) for name, study in studies.items()}
    alike = {name: fit_to({"data.path": str(path)}, f"{name}-alike", "quick", work) for name, path in tables.items()}
    if "signal" in parts:
        other_labs("The same, when all files have one rate, channel set and header", alike, work)
    if "nonsense" in parts:
        for name, study in alike.items():
            nonsense(name, study, work)


if __name__ == "__main__":
    logging.getLogger("eegdx").setLevel(logging.ERROR)
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute(), sys.argv[3:] or PARTS)
