"""What a user would plug in by class_path."""

import multiprocessing
import os
import signal
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout
from sklearn.linear_model import LogisticRegression

from eegdx.analyses.analysis import Analysis
from eegdx.core.config.settings import EXECUTION
from eegdx.core.errors import UserError
from eegdx.core.findings import Section, Table, Verdict
from eegdx.tabular import TabularLearner


class OwnEstimator(LogisticRegression):
    pass


@dataclass(frozen=True, kw_only=True)
class DiesOnce(TabularLearner):
    """Kills its own process in the second fold, the first time that it gets there."""

    note: str = field(default="", metadata=EXECUTION)

    def fit(self, train, validation, context):
        if context.folder and context.folder.name == "1" and not Path(self.note).exists():
            Path(self.note).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(train, validation, context)


def _count(diary, model, value):
    with Path(diary).open("a") as file:
        file.write(f"{model}\n")
    return value


@dataclass(frozen=True, kw_only=True)
class Counting(Analysis):
    """Notes in `diary` each model that it computes something for, and trains a child on the first subjects."""

    diary: str = field(metadata=EXECUTION)
    subjects: int = 12

    def run(self, study, folder):
        if self.subjects < 0:
            raise UserError("Too few subjects.")
        found = {}
        for model in study.learners:
            found |= study.compute({model: partial(_count, self.diary, model, self.subjects)}, "Counting", [model])
        child = study.child("first", study.data.select(study.data.subjects[: self.subjects]), study.learners)
        table = pd.DataFrame({"model": list(found), "confound": "count", "p_value": list(found.values())})
        study.log({"child_subjects": len(child.data)})
        return Section("Counts", "confounds", [Verdict("Counted."), Table("confounds", "Counts.", table)])


@dataclass(frozen=True, kw_only=True)
class Faulty(Analysis):
    fault: str

    def run(self, study, folder):
        if error := {"bug": KeyError, "memory": MemoryError}.get(self.fault):
            raise error("planted")
        table = Table("table", "", pd.DataFrame({"a": [1]}), rows="all" if self.fault == "table" else 1)
        return None if self.fault == "nothing" else Section("Faulty", "markers", [table], provisional=True)


@dataclass(frozen=True, kw_only=True)
class NeedsAJob(TabularLearner):
    """Like a network whose GPU is on the cluster's nodes alone."""

    trains_network = True

    def check(self, data, trainer):
        if "IN_A_JOB" not in os.environ:
            raise UserError("This machine lacks the device.")


def end_job_once(note):
    """As Slurm does at the walltime."""
    if "IN_A_JOB" in os.environ and not note.exists():
        note.touch()
        os.killpg(os.getpgid(0), signal.SIGKILL)


def gpu_after_a_pause():
    time.sleep(0.5)
    return os.environ["CUDA_VISIBLE_DEVICES"]


def fill_a_gpu(folder):
    """The first process that uses it takes all of its memory, and holds it for a while."""
    try:
        with FileLock(folder / "gpu", blocking=False):
            time.sleep(0.1 if (folder / "full").exists() or multiprocessing.parent_process() is None else 15)
    except Timeout:
        (folder / "full").touch()
        raise RuntimeError("CUDA out of memory.") from None
    return os.getpid()
