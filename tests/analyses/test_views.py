from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from eegdx.analyses.views import FeatureViews, view_correlations
from eegdx.features import FeatureSet
from eegdx.learning import FitContext
from tests.datasets import make_dataset


def test_views_correlate_as_planted_whatever_the_units_and_constant_features_do_not_count():
    shared, own, other = np.random.default_rng(0).normal(size=(3, 2000))
    values = pd.DataFrame({"a1": shared, "a2": 1e6 * own, "b": -shared, "c": other, "flat": 1.0, "absent": np.nan})
    table = view_correlations(values, pd.Series(list("aabccd"), values.columns))
    assert table.features.to_dict() == {"a": 2, "b": 1, "c": 1}
    assert table.loc["a", ["a", "b", "c"]].tolist() == pytest.approx([1, -(0.5**0.5), 0], abs=0.05)


@pytest.mark.parametrize("preset", ["band_power", "emdd"])
def test_every_measured_feature_is_counted_in_its_view(preset, tmp_path):
    data, features = make_dataset(tmp_path, n_subjects=4, n_epochs=2), FeatureSet(preset=preset)
    [plot] = FeatureViews(features=features).run(SimpleNamespace(data=data, context=FitContext(seed=0)), None).blocks
    measured = features.index(data.signal).set_index("name").drop(features.absences(data.signal).name)
    assert plot.data.set_index("view").features.to_dict() == measured["view"].value_counts().to_dict()
