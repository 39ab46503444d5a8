import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from eegdx.analyses.evidence.alignment import associations, balanced_pool, cohens_d
from eegdx.analyses.evidence.quality import measures, passes, usual_ranges


def linked_by_diagnosis_alone(seed, n=35):
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % 2
    latent = rng.normal(size=(n, 512)) + labels[:, None] * rng.normal(0, 1.5, 512)
    biomarkers = rng.normal(size=(n, 8)) + labels[:, None] * 2.0
    return latent, biomarkers, labels


@pytest.mark.parametrize("skewed", [False, True])
def test_diagnosis_alone_links_nothing_although_pearson_finds_hundreds(skewed):
    ours, papers = [], []
    for seed in range(10):
        latent, biomarkers, labels = linked_by_diagnosis_alone(seed)
        pairs = associations(latent, np.exp(biomarkers) if skewed else biomarkers, labels)
        ours.append((pairs.q < 0.05).sum())
        papers.append((pairs.paper_pearson_q < 0.05).sum())
    assert max(ours) < 10
    assert np.mean(papers) > (50 if skewed else 500)


def test_a_planted_link_is_found_and_a_dead_dimension_is_not():
    latent, biomarkers, labels = linked_by_diagnosis_alone(0)
    latent[:, 7] = -np.exp(biomarkers[:, 3]) + 0.05 * latent[:, 7]
    latent[:, 8] = 1.0
    pairs = associations(latent, biomarkers, labels)
    best = pairs.loc[pairs.q.idxmin()]
    assert (best.dimension, best.biomarker) == (7, 3)
    assert best.rho < -0.9
    assert best.q < 1e-6
    assert pairs[pairs.dimension == 8].p.to_numpy() == pytest.approx(1)


def test_a_handful_of_subjects_prove_no_link_even_by_a_perfect_order():
    pairs = associations(*linked_by_diagnosis_alone(0, n=8))
    assert pairs.rho.abs().max() == pytest.approx(1)
    assert not (pairs.q < 0.05).any()


def test_statistics_equal_their_references():
    latent, biomarkers, labels = linked_by_diagnosis_alone(1, n=40)
    pairs = associations(latent[:, :20], biomarkers, labels)
    pair = pairs[(pairs.dimension == 5) & (pairs.biomarker == 2)].iloc[0]
    x, y = latent[:, 5], biomarkers[:, 2]
    rho = np.mean([stats.spearmanr(x[labels == c], y[labels == c]).statistic for c in (0, 1)])
    assert pair.rho == pytest.approx(rho)
    assert pair.p == pytest.approx(2 * stats.t.sf(abs(rho) * np.sqrt(37 / (1 - rho**2)), 37))
    assert pair.paper_pearson_r == pytest.approx(stats.pearsonr(x, y).statistic)
    assert pairs.q.to_numpy() == pytest.approx(multipletests(pairs.p, method="fdr_bh")[1])
    t = stats.ttest_ind(latent[labels == 1], latent[labels == 0]).statistic
    assert cohens_d(latent, labels) == pytest.approx(t * np.sqrt(2 / 20))


def test_the_pool_is_balanced_over_biomarkers():
    biomarker = np.repeat(np.arange(8), 10)
    falling = np.linspace(1, 0.2, 80)
    pairs = pd.DataFrame(
        {
            "dimension": range(80),
            "biomarker": biomarker,
            "rho": -falling,
            "dimension_d": falling,
            "biomarker_d": falling,
        }
    )
    pool = balanced_pool(pairs, falling, (0.25,) * 4, 20)
    assert pool.groupby("biomarker").size().tolist() == [3, 3, 3, 3, 2, 2, 2, 2]
    assert (pool.dimension % 10 < 3).all()
    assert pool.priority.to_numpy() == pytest.approx((falling[pool.dimension] - 0.2) / 0.8)
    assert balanced_pool(pairs.head(0), falling, (0.25,) * 4, 20).empty


def test_quality_control_drops_planted_artefacts_and_little_else():
    rng = np.random.default_rng(0)
    times = np.arange(512) / 128
    epochs = rng.normal(0, 3, (206, 8, 512)) + 15 * np.sin(2 * np.pi * 10 * times)
    ranges = usual_ranges([measures(epochs[100:], 128), measures(epochs[200:] * 2, 128)], 3.5)
    epochs[0] *= 5
    epochs[1] = 0
    epochs[2] += 5 * np.sin(2 * np.pi * 40 * times)
    epochs[3] += 5 * np.sin(2 * np.pi * 0.5 * times)
    epochs[5] *= 2  # As in the smaller class.
    biomarkers = np.ones((100, 2))
    biomarkers[4, 1] = np.nan
    passed = passes(measures(epochs[:100], 128), biomarkers, ranges)
    assert not passed[:5].any()
    assert passed[5]
    assert passed[5:].mean() > 0.95
