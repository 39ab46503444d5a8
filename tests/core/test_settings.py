from dataclasses import dataclass, field

import pytest

from eegdx.core.config.components import Component
from eegdx.core.config.settings import EXECUTION, Pluggable, describe, parse
from eegdx.core.errors import UserError


class Shape(Pluggable):
    pass


@dataclass(frozen=True, kw_only=True)
class Style:
    widths: tuple[float, ...] = (1.0,)


@dataclass(frozen=True, kw_only=True)
class Circle(Shape):
    radius: float = 1.0
    style: Style = Style()
    optional: Style | None = None
    inside: tuple[Shape, ...] = ()
    named: dict[str, Shape] = field(default_factory=dict)
    estimator: Component = Component("sklearn.svm.SVC", {"C": 2})
    steps: tuple[Component, ...] = ()
    workers: int = field(default=1, metadata=EXECUTION)


def test_settings_survive_the_trip_through_plain_data():
    inner = Circle(radius=2.0, optional=Style(widths=(2.0, 3.0)), steps=(Component("sklearn.decomposition.PCA"),))
    circle = Circle(inside=(inner, Circle()), named={"a": inner}, estimator=Component("sklearn.svm.SVR"), workers=3)
    assert parse(Shape, describe(circle)) == circle


def test_defaults_are_filled_in():
    assert parse(Shape, {"class_path": describe(Circle())["class_path"]}) == Circle()


def test_execution_settings_do_not_describe_results():
    assert describe(Circle(workers=1), results_only=True) == describe(Circle(workers=8), results_only=True)


def test_unknown_key_is_refused():
    with pytest.raises(UserError, match="radios"):
        parse(Shape, describe(Circle()) | {"init_args": {"radios": 2}})


def test_component_arguments_are_checked_through_kwargs():
    Component("xgboost.XGBClassifier", {"max_depth": 2}).check()
    with pytest.raises(UserError, match="max_dept'"):
        Component("xgboost.XGBClassifier", {"max_dept": 2}).check()


def test_arguments_alone_keep_the_default_class_and_its_other_arguments():
    circle = parse(Shape, describe(Circle()) | {"init_args": {"estimator": {"init_args": {"gamma": 3}, "degree": 1}}})
    assert circle.estimator == Component("sklearn.svm.SVC", {"C": 2, "gamma": 3, "degree": 1})
