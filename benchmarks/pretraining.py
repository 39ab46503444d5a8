"""EEGNet from pretrained weights against EEGNet from its usual start, as means over three seeds.

Run as `python -m benchmarks.pretraining DATA WORK [PART ...]`, by default with all of `PARTS`. DATA is as for
`benchmarks.external`. WORK keeps the cache, the pretrainings and the studies, so a second run trains nothing.
All runs in this process on one thread, and times are CPU seconds. Both arms have the same settings, folds and seeds.
"""

import logging
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import eegdx
from benchmarks.external import CHANNELS, COHORTS, settings_of
from eegdx.data.dataset import Dataset
from eegdx.data.duplicates import Signature, shared_signals
from eegdx.data.duplicates.search import encode
from eegdx.data.simulation import Simulation, simulate_once
from eegdx.learning import FitContext
from eegdx.training import NeuralLearner

PARTS = ("real", "simulated", "draws", "recognising", "few")
SEEDS = range(3)
POOL, LABELLED, TESTED, DRAWS = 300, 20, 100, 12
PRETRAINING = {"cleaning.sfreq": 64, "models.eegnet.epochs_per_subject": 40}
STUDY = {
    "cleaning.sfreq": 64,
    "models.eegnet.epochs_per_subject": 30,
    "trainer.max_epochs": 20,
    "split.folds": 5,
    "split.repeats": 1,
    "analyses.confounds": None,
}
PASSES_FOR_FEW = 60
"""Fewer people give fewer steps in a pass, and an undertrained plain network would flatter the pretraining."""


def timed(command: Callable[..., Any], config: str, settings: dict[str, Any], out: Path) -> tuple[Any, float]:
    start = time.process_time()
    places = {"out": str(out), "cache": str(out.parent / "cache"), "workers": 1, "threads": 1}
    return command(config, settings, places), time.process_time() - start


def both_arms(
    name: str, pool: dict[str, Any], cohort: dict[str, Any], seed: int, work: Path, auc: Callable[[eegdx.Study], float]
) -> dict[str, Any]:
    pool = pool | PRETRAINING | {"seed": seed}
    weights, seconds = timed(eegdx.pretrain, "starter/pretrain", pool, work / f"{name}-{seed}-weights")
    row = {"cohort": name, "seed": seed, "pool": weights.recordings.query("status == 'used'").subject.nunique()}
    row["pretraining_s"] = seconds
    for arm, start in {"plain": None, "pretrained": str(weights.path)}.items():
        settings = STUDY | cohort | {"seed": seed, "models.eegnet.init_from": start}
        study, row[f"{arm}_s"] = timed(eegdx.fit, "starter/eegnet", settings, work / f"{name}-{seed}-{arm}")
        row[arm] = auc(study)
    row["gain"] = row["pretrained"] - row["plain"]
    print(pd.Series(row).to_json(double_precision=3), flush=True)
    return row


def summarise(rows: list[dict[str, Any]]) -> None:
    table = pd.DataFrame(rows)
    means = table.drop(columns="seed").groupby("cohort").mean()
    means.loc["mean"] = means.mean()
    print(means.round(3).to_string())
    print("Mean gain by seed:", table.groupby("seed").gain.mean().round(3).tolist(), flush=True)


def real(data: Path, work: Path) -> None:
    """Each cohort's cross-validated AUC, after pretraining on the other three."""

    def cross_validated(study: eegdx.Study) -> float:
        return float(study.metrics.query("metric == 'auc' and level == 'subject'").value.item())

    rows = []
    for seed in SEEDS:
        for name in COHORTS:
            others = [str(data / path) for other, path in COHORTS.items() if other != name]
            pool = {"data.path": others, "data.channels": CHANNELS}
            rows.append(both_arms(name, pool, settings_of(name, data), seed, work, cross_validated))
    summarise(rows)


def simulated(data: Path, work: Path) -> None:
    """A study of few people, after pretraining on many. Its AUC is that of further people, who give a steadier one."""
    cohort = partial(_simulated_cohort, work)
    pool, tested = {"data.path": str(cohort(POOL, 100))}, cohort(TESTED, 101)

    def on_new_people(study: eegdx.Study) -> float:
        evaluation = study.evaluate(tested, cache=work / "cache", workers=1)
        predictions = pd.read_csv(evaluation.path / "predictions.csv")
        return float(roc_auc_score(predictions.label == "patient", predictions.score))

    studies = {seed: {"data.path": str(cohort(LABELLED, seed)), "trainer.max_epochs": PASSES_FOR_FEW} for seed in SEEDS}
    summarise([both_arms("simulated", pool, studies[seed], seed, work, on_new_people) for seed in SEEDS])


def draws(data: Path, work: Path) -> None:
    """One pretraining on other simulated people than `simulated` has, and a single network for each draw of labels."""
    pool = {"data.path": str(_simulated_cohort(work, POOL, 200))} | PRETRAINING
    weights, _ = timed(eegdx.pretrain, "starter/pretrain", pool, work / "draws-weights")
    cohort = STUDY | {"data.path": str(_simulated_cohort(work, 2 * TESTED, 201))}
    people = timed(eegdx.audit, "starter/eegnet", cohort, work / "draws")[0]._data
    candidates, tested = people.select(people.subjects[:TESTED]), people.select(people.subjects[TESTED:])
    rows = []
    for seed in range(DRAWS):
        row: dict[str, Any] = {"cohort": "simulated", "seed": seed}
        for arm, start in {"plain": None, "pretrained": str(weights.path)}.items():
            row[arm] = _auc_with_few(NeuralLearner(init_from=start, epochs_per_subject=30), candidates, tested, seed)
        rows.append(row | {"gain": row["pretrained"] - row["plain"]})
    summarise(rows)


def _simulated_cohort(work: Path, subjects: int, seed: int) -> Path:
    recordings = {"channels": tuple(CHANNELS), "conditions": ("eyes_closed",), "seconds": 40, "sfreq": 128}
    return simulate_once(work / "cache", Simulation(subjects=subjects, seed=seed, **recordings))


def few(data: Path, work: Path) -> None:
    """The folds and weights of `real`, which must have run, with only `LABELLED` of each fold's training people."""
    rows = []
    for seed, name in product(SEEDS, COHORTS):
        study = eegdx.load(work / f"{name}-{seed}-plain")
        folds = [study.datamodule(fold) for fold in range(5)]
        row: dict[str, Any] = {"cohort": name, "seed": seed}
        for arm, start in {"plain": None, "pretrained": str(work / f"{name}-{seed}-weights")}.items():
            learner = NeuralLearner(init_from=start, epochs_per_subject=30)
            row[arm] = np.mean([_auc_with_few(learner, fold.train, fold.test, fold.hparams["seed"]) for fold in folds])
        rows.append(row | {"gain": row["pretrained"] - row["plain"]})
        print(pd.Series(rows[-1]).to_json(double_precision=3), flush=True)
    summarise(rows)


def _auc_with_few(learner: NeuralLearner, candidates: Dataset, tested: Dataset, seed: int) -> float:
    chosen = candidates.labels.groupby(candidates.labels).sample(LABELLED // 2, random_state=seed)
    validation = chosen.groupby(chosen).head(2).index
    train = chosen.index.difference(validation)
    context = FitContext(seed=seed, trainer={"max_epochs": PASSES_FOR_FEW})
    model = learner.fit(candidates.select(train), candidates.select(validation), context)
    return float(roc_auc_score(tested.labels, model.predict(tested.blinded()).outputs[:, 1]))


def recognising(data: Path, work: Path) -> None:
    """The time that `init_from` takes to look for 100 people among 5,000, with ten minutes of landmarks each."""
    rng = np.random.default_rng(0)

    def signature(number: int) -> Signature:
        traces = [np.c_[rng.integers(201, 900, 600), rng.normal(0, 30, 600)] for _ in range(3)]
        return Signature(content=str(number), landmarks=[encode(trace) for trace in traces])

    pool = [signature(number) for number in range(5000)]
    people = {str(number): [signature(-number)] for number in range(1, 100)}
    people["copy"] = [Signature(content="copy", landmarks=pool[0]["landmarks"])]
    start = time.process_time()
    print(f"Recognised {shared_signals(people, pool)} in {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for part in sys.argv[3:] or PARTS:
        globals()[part](Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute())
