import pandas as pd
import pytest

from eegdx.evaluation.ranking import kept_by_rule, ranking

# The AUCs in Table 3 of "A Granularity-Aware EEG Feature Framework for Psychopathology Dimension Prediction".
FAMILIES = ["dummy", "l2", "elastic_net", "svm", "forest", "xgboost"]
AUCS = [
    [0.517, 0.501, 0.524, 0.493, 0.534, 0.549],
    [0.484, 0.559, 0.550, 0.550, 0.553, 0.576],
    [0.500, 0.547, 0.538, 0.546, 0.605, 0.597],
    [0.483, 0.618, 0.581, 0.598, 0.655, 0.651],
    [0.510, 0.516, 0.509, 0.517, 0.516, 0.527],
    [0.500, 0.552, 0.548, 0.553, 0.553, 0.522],
    [0.509, 0.559, 0.566, 0.541, 0.623, 0.612],
    [0.499, 0.598, 0.566, 0.576, 0.643, 0.663],
    [0.505, 0.518, 0.507, 0.509, 0.517, 0.529],
    [0.489, 0.567, 0.550, 0.550, 0.539, 0.570],
    [0.483, 0.603, 0.526, 0.534, 0.640, 0.620],
    [0.483, 0.571, 0.556, 0.545, 0.623, 0.620],
    [0.471, 0.509, 0.493, 0.505, 0.541, 0.544],
    [0.506, 0.492, 0.510, 0.490, 0.543, 0.560],
    [0.484, 0.532, 0.529, 0.502, 0.602, 0.592],
    [0.490, 0.583, 0.551, 0.559, 0.633, 0.645],
]


def test_the_published_screening():
    summary = ranking(pd.DataFrame(AUCS, columns=FAMILIES))
    assert list(summary.index) == ["xgboost", "forest", "l2", "svm", "elastic_net", "dummy"]
    assert summary["mean_rank"].tolist() == pytest.approx([1.625, 2.0, 3.156, 4.156, 4.375, 5.688], abs=6e-4)
    assert summary["first"].tolist() == [9, 7, 0, 1, 0, 0]  # At three digits, the SVM once ties with the forest.
    assert summary.loc["xgboost", ["mean", "median", "top_two"]].tolist() == pytest.approx([0.586, 0.584, 15], abs=1e-3)
    assert kept_by_rule(summary, 3) == ["xgboost", "forest"]


def test_the_best_is_kept_when_none_meets_the_rule():
    assert kept_by_rule(ranking(pd.DataFrame(AUCS, columns=FAMILIES)), 1) == ["xgboost"]
