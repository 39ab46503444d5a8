"""GSTS's ranking of model families over all cells, on tables with a planted truth."""

from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eegdx.analyses.analysis import StoredFold
from eegdx.analyses.gsts import Grid
from eegdx.analyses.gsts.shared_folds import with_shared_folds
from eegdx.core.config.components import Component
from eegdx.core.config.records import chosen, record
from eegdx.core.config.settings import describe, parse
from eegdx.core.errors import UserError
from eegdx.evaluation.predictions import Predictions
from eegdx.evaluation.splits import SplitSettings, split_dataset
from eegdx.learning import FitContext, Learner, Model, Screened, Tuned
from eegdx.learning.folds import fit_fold
from eegdx.tabular import TabularLearner
from tests.tables import BINARY, Given, grouped, table_dataset

SPLIT = SplitSettings(folds=3)
TARGETS = ("a", "b", "c", "d")


@dataclass(frozen=True)
class OneColumn(Model):
    column: int

    def predict(self, data):
        positive = 1 / (1 + np.exp(-Given().table(data).iloc[:, self.column].to_numpy()))
        return Predictions.from_outputs(data.subjects, "probability", np.c_[1 - positive, positive])

    def save(self, folder):
        pass


@dataclass(frozen=True, kw_only=True)
class Family(Learner):
    """It is as good in a task as its column is."""

    column: int

    def fit(self, train, validation, context):
        return OneColumn(self.column)

    def load(self, folder):
        return OneColumn(self.column)


SCREENED = Screened(families={f"f{n}": Family(column=n) for n in range(3)}, folds=2, max_mean_rank=1.6)


@dataclass
class Study:
    """As much of a study as a grid asks for. `tasks` holds the cohort of each target."""

    tasks: dict
    folder: object
    data: object
    learners: dict
    split: SplitSettings = SPLIT
    models: list = field(default_factory=list)
    context: ClassVar = FitContext(seed=0)

    @property
    def folds(self):
        return split_dataset(self.data, self.split, 0)

    def record_of(self, settings):
        return record(settings)

    def variant(self, name, overrides):
        return Study(self.tasks, self.folder / name, self.tasks[overrides.get("data.target", "a")], self.learners)

    def child(self, name, data, learners, split):
        child = Study(self.tasks, self.folder / name, data, learners, split)
        for stored in child.stored(*learners):
            child.models.append(fit_fold(stored.learner, data, stored.fold, self.context))
            child.models[-1].save(stored.folder)
        return child

    def stored(self, model):
        return [StoredFold(self.learners[model], f, self.folder / str(f.index), self.context) for f in self.folds]


def tasks(seed, people=150):
    """Each target has its own labels and its own 70% of the people. Column 0 is the best in a, and 1 in the others."""
    rng, found = np.random.default_rng(seed), {}
    for name in TARGETS:
        labels = rng.permutation(people) % 2
        values = rng.normal(size=(people, 3)) + labels[:, None] * ([4, 1, -2] if name == "a" else [-2, 4, 1])
        data = table_dataset(values, labels, replace(BINARY, name=name))
        found[name] = data.select(sorted(rng.choice(data.subjects, int(0.7 * people), replace=False).tolist()))
    return found


def cells(tasks, folder):
    return Grid(targets=TARGETS, screening=SCREENED).cells(Study(tasks, folder, tasks["a"], {"gsts": SCREENED}))


def test_the_family_that_is_best_over_all_cells_is_kept_where_another_is_better(tmp_path):
    planted = tasks(0)
    assert {tuple(model.kept) for cell in cells(planted, tmp_path) for model in cell.study.models} == {("f1",)}
    first = planted["a"]
    assert list(fit_fold(SCREENED, first, split_dataset(first, SPLIT, 0)[0], Study.context).kept) == ["f0"]


def test_a_folds_ranking_ignores_the_test_subjects_of_every_cell(tmp_path):
    planted = tasks(1)
    before = cells(planted, tmp_path / "before")
    tested = {subject for cell in before for subject in cell.study.folds[0].test}
    changed = {
        name: replace(data, recordings={s: -row if s in tested else row for s, row in data.recordings.items()})
        for name, data in planted.items()
    }
    old, new = (each[0].screening.set_index("fold") for each in (before, cells(changed, tmp_path / "after")))
    pd.testing.assert_frame_equal(old.loc[0], new.loc[0])
    assert not old.loc[1].equals(new.loc[1])


@settings(max_examples=15)
@given(st.integers(0, 1000), st.booleans())
def test_a_person_or_group_has_one_fold_in_all_tasks_and_each_task_stays_nearly_stratified(seed, by_group):
    cohorts = list(tasks(seed).values())
    if by_group:
        cohorts = [grouped(data, group=[int(s[1:]) // 2 for s in data.subjects]) for data in cohorts]
    folds = split_dataset(cohorts[0], replace(SPLIT, group="family" if by_group else None), seed)
    shared = with_shared_folds(cohorts, cohorts[0], folds, seed)
    places = pd.concat([data.grouping.table["given"] for data in shared])
    assert places.groupby(lambda s: int(s[1:]) // (1 + by_group)).nunique().max() == 1
    assert all(set(places[list(fold.test)]) == {str(fold.index)} for fold in folds)
    for data in shared:
        counts = pd.crosstab(data.labels, data.grouping.table["given"])
        assert (counts.min(axis=1) >= 0.4 * counts.mean(axis=1)).all() and counts.shape == (2, 3)


def test_other_splits_screen_inside_each_cell_and_say_so(tmp_path):
    planted, grid = tasks(0), Grid(targets=TARGETS, screening=SCREENED)
    study = Study(planted, tmp_path, planted["a"], {"gsts": SCREENED}, SplitSettings(scheme="locked"))
    assert [cell.screening for cell in grid.cells(study)] == [None] * 4
    assert "inside each combination" in grid.in_words(study)


def test_a_model_with_other_families_than_the_screening_is_refused():
    other = replace(SCREENED, families={"f0": Family(column=0)})
    with pytest.raises(UserError, match="same families"):
        Grid(screening=SimpleNamespace(families=SCREENED.families, check=lambda *_: None)).check(
            tasks(0)["a"], {"gsts": other}
        )


def test_every_family_gets_the_shared_settings_and_keeps_its_own_tuning():
    plain = TabularLearner(estimator=Component("sklearn.svm.SVC"))
    families = {"plain": plain, "tuned": Tuned(learner=plain, grid={"estimator.C": [1, 2]})}
    learner = Screened(families=families, every_family={"steps": ["eegdx.tabular.GranularitySelector"]})
    first, tuned = parse(Learner, describe(learner)).wrapped()
    assert [each.steps for each in (first, *tuned.wrapped())] == [(Component("eegdx.tabular.GranularitySelector"),)] * 3
    assert "every_family" not in chosen(Screened(families=families))["init_args"]
