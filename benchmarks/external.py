"""Models on other labs' cohorts, and what `predict` withholds, on the 16 channels that three real cohorts share.

Run as `python -m benchmarks.external DATA WORK`. DATA holds moscow/ and semmelweis/, each with a cohort.csv, and
mumtaz/. WORK keeps the studies and the cache, so a second run trains nothing.
"""

import logging
import sys
import warnings
from itertools import permutations
from pathlib import Path

import mne
import numpy as np
import pandas as pd

import eegdx
from eegdx.study.deploy.predict import predict

CHANNELS = ["F7", "F3", "F4", "F8", "T7", "C3", "Cz", "C4", "T8", "P7", "P3", "Pz", "P4", "P8", "O1", "O2"]
COHORTS = {"moscow": "moscow/cohort.csv", "semmelweis": "semmelweis/cohort.csv", "mumtaz": "mumtaz"}
HEALTHY = ("control", "H")
OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
NOISES = 20


def fit(cohort: str, model: str, data: Path, work: Path) -> eegdx.Study:
    settings = {
        "data.path": str(data / COHORTS[cohort]),
        "data.channels": CHANNELS,
        "analyses.confounds.refit": "never",
    }
    places = {"out": str(work / f"{cohort}-{model}"), "cache": str(work / "cache"), "workers": 1}
    return eegdx.fit(f"starter/{model}", settings, places)


def external_scores(data: Path, work: Path) -> None:
    for trained, tested in permutations(("moscow", "semmelweis")):
        for model in ("trees", "eegnet"):
            study = fit(trained, model, data, work)
            evaluation = study.evaluate(data / COHORTS[tested], cache=work / "cache", workers=1)
            print(f"\n{trained} to {tested}", *evaluation.summary.splitlines()[:5], sep="\n", flush=True)


def used(study: eegdx.Study) -> pd.DataFrame:
    return study.table("recordings").query("status == 'used'").set_index("path")


def other_labs(studies: dict[str, eegdx.Study]) -> None:
    rows = []
    for trained, tested in permutations(studies, 2):
        files = used(studies[tested])
        scored = studies[trained].predict(files.index, force=True).set_index("path")
        healthy = scored[files.label.isin(HEALTHY)]
        ill = ~healthy.predicted.isin(HEALTHY)
        passed = healthy.status == "ok"
        counts = [len(scored), (scored.status != "ok").sum(), len(healthy), passed.sum(), ill.sum(), ill[passed].sum()]
        rows.append([trained, tested, *counts])
    columns = ["trained", "tested", "recordings", "withheld", "healthy", "passed", "ill if forced", "returned as ill"]
    table = pd.DataFrame(rows, columns=columns)
    total = table[columns[2:]].sum()
    print("", table.to_string(index=False), sep="\n")
    print(f"Withheld: {total.withheld} of {total.recordings} ({total.withheld / total.recordings:.1%})")
    for name in columns[-3:]:
        print(
            f"Healthy people {name}: {total[name]} of {total.healthy} ({total[name] / total.healthy:.1%})", flush=True
        )


def own_subjects(name: str, study: eegdx.Study) -> None:
    """Each through the one fold that has not seen them."""
    paths = used(study).reset_index().set_index("subject").path
    tests = study.table("splits").query("role == 'test'").groupby("fold").subject
    status = pd.concat(study.predict(paths[subjects], fold=int(str(fold))).status for fold, subjects in tests)
    print(f"{name}: {(status == 'ok').sum()} of its {len(status)} test subjects are scored", flush=True)


def nonsense(name: str, study: eegdx.Study, work: Path) -> None:
    """White noise, sines, and every one of the study's own files with its 16 labels shuffled."""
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
        raw = mne.io.read_raw(path)
        labels = [label.removeprefix("EEG ").removesuffix("-LE").capitalize() for label in raw.ch_names]
        rows = [[OLD_NAMES.get(label, label) for label in labels].index(channel) for channel in CHANNELS]
        write("shuffled", number, raw.get_data(rng.permutation(rows), tmax=min(60, raw.times[-1])), raw.info["sfreq"])
    for kind in ("noise", "sine", "shuffled"):
        files = sorted(folder.glob(f"{kind}-*"))
        scored = predict(study.path, files)
        answered = scored.table.score.notna().sum()
        print(f"{name}, {kind}: {answered} of {len(files)} scored, {len(scored.failures)} refused", flush=True)


def main(data: Path, work: Path) -> None:
    external_scores(data, work)
    studies = {name: fit(name, "trees", data, work) for name in COHORTS}
    other_labs(studies)
    for name, study in studies.items():
        own_subjects(name, study)
    for name, study in studies.items():
        nonsense(name, study, work)


if __name__ == "__main__":
    logging.getLogger("eegdx").setLevel(logging.ERROR)
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute())
