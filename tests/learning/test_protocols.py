from dataclasses import dataclass

from eegdx.core.config.components import Component
from eegdx.learning import Balanced, Ensemble, Learner, Tuned
from eegdx.learning.protocols import averaged_members, corrections_of, gives_probabilities, inputs_of, trainers_of
from eegdx.tabular import TabularLearner
from tests.tables import SCORE, planted


@dataclass(frozen=True, kw_only=True)
class Bare(Learner):
    def fit(self, train, validation, context): ...

    def load(self, folder): ...


@dataclass(frozen=True, kw_only=True)
class Pretrained(Bare):
    def inputs(self):
        return {"weights": "abc"}

    def trainers(self, trainer):
        return [{"max_epochs": 3, **trainer}]


def test_a_learner_needs_only_fit_and_load():
    assert gives_probabilities(Bare())
    assert (inputs_of(Bare()), trainers_of([Bare()], {}), corrections_of(Bare(), planted())) == ({}, [], [])


def test_protocols_are_found_inside_wrapping_learners():
    svm = TabularLearner(estimator=Component("sklearn.svm.SVC"))
    candidates = {"bare": Bare(), "pretrained": Pretrained(), "svm": svm, "a": TabularLearner(), "b": TabularLearner()}
    learner = Balanced(learner=Tuned(candidates=candidates), confounds=("age",))
    assert inputs_of(learner) == {"weights": "abc"}
    assert trainers_of([learner], {"devices": 1}) == [{"max_epochs": 3, "devices": 1}]
    assert not gives_probabilities(learner)
    [sentence] = corrections_of(learner, planted(target=SCORE))
    assert "shrunk" in sentence


def test_a_balanced_ensemble_is_not_the_mean_of_the_studys_models():
    mean = Ensemble(members=("a",), learners={"a": Bare()})
    learners = {"a": Bare(), "mean": mean, "balanced": Balanced(learner=mean, confounds=("age",))}
    assert [averaged_members(name, learners) for name in learners] == [(), ("a",), ()]
    assert not averaged_members("mean", {"mean": mean})
