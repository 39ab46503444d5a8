"""Analyses keep groups whole in their own splits, and say what in them ignores the groups."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from eegdx.analyses.brain_age import BrainAge
from eegdx.analyses.confounds import ConfoundControls
from eegdx.core.config.components import Component
from eegdx.core.findings import Text
from eegdx.evaluation.splits import SplitSettings
from eegdx.tabular import TabularLearner
from tests.confounded import Linear, MemoryStudy, confounded, table_of, verdicts_of
from tests.tables import Given, grouped, planted

BY_SITE = SplitSettings(scheme="by_group", group="site")


def assert_whole(study):
    for fold in study.folds:
        sides = [set(study.data.grouping.table.group[list(rows)]) for rows in (fold.train, fold.validation, fold.test)]
        assert sum(map(len, sides)) == len(set.union(*sides))


def test_matching_and_subsamples_keep_families_whole():
    study = MemoryStudy(grouped(confounded(age=0.7), group=np.arange(80) // 2), split=SplitSettings(group="family"))
    table = table_of(ConfoundControls(subsamples=2).run(study, Path("controls")), "controls")
    assert {"matched", "random, size of matched"} <= set(table.control) and study.children
    for child in study.children.values():
        assert_whole(child)


def test_residualising_a_site_that_was_left_out_is_said_to_correct_nothing():
    data, site = planted(n_subjects=36, n_features=4), np.repeat(["A", "B", "C"], 12)
    data = grouped(replace(data, covariates=data.covariates.assign(site=site)), group=site)
    learner = TabularLearner(features=Given(), estimator=Component("sklearn.linear_model.LogisticRegression"))
    section = ConfoundControls(match=False).run(MemoryStudy(data, {"m": learner}, ("site",), BY_SITE), Path("controls"))
    assert any(
        b.text.startswith("For 36 test subjects, the training set lacks their value of site")
        for b in section.blocks
        if isinstance(b, Text)
    )
    assert len(table_of(section, "leak_check")) == 1


def test_brain_age_keeps_sites_whole_and_says_that_its_tests_do_not():
    data, analysis = confounded(n=60), BrainAge(models={"linear": Linear()})
    study = MemoryStudy(grouped(data, group=np.arange(60) // 20), split=BY_SITE)
    [statement] = verdicts_of(analysis.section(study, Path("age")))
    assert "same site. Do not rely" in statement.text and len(study.children["age"].folds) == 3
    assert_whole(study.children["age"])
    assert not verdicts_of(analysis.section(MemoryStudy(data), Path("age")))
