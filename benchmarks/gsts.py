"""GSTS on 1,500 subjects by 10,572 columns with 100 subsamples, against a loop over scikit-learn's `f_classif`.

Run as `python -m benchmarks.gsts`. The table is noise with weak planted effects. Both sides get the same subsamples
and one thread, and time is CPU time.
"""

import time

import numpy as np
from sklearn.feature_selection import f_classif
from threadpoolctl import threadpool_limits

from eegdx.tabular import GranularitySelector

SCALES = np.repeat(["global", "region", "channel"], [3 * 28, 3 * 400, 3 * 3096])
BUDGETS = {"global": 10, "region": 50, "channel": 100}


def plain_loop(values: np.ndarray, labels: np.ndarray, subsamples: np.ndarray) -> np.ndarray:
    kept = np.zeros(len(SCALES), dtype=bool)
    for scale, budget in BUDGETS.items():
        columns = np.flatnonzero(scale == SCALES)
        pool, counts = np.ascontiguousarray(values[:, columns]), np.zeros(len(columns))
        for rows in subsamples:
            counts[np.argsort(-f_classif(pool[rows], labels[rows])[0])[:budget]] += 1
        kept[columns[np.lexsort((-f_classif(pool, labels)[0], -counts))[:budget]]] = True
    return kept


def main() -> None:
    rng = np.random.default_rng(0)
    labels = np.arange(1500) % 2
    effects = rng.normal(0, 0.15, len(SCALES)) * (rng.random(len(SCALES)) < 0.05)
    values = rng.normal(size=(len(labels), len(SCALES))) + effects * labels[:, None]
    with threadpool_limits(1):
        start = time.process_time()
        selector = GranularitySelector(SCALES, random_state=0).fit(values, labels)
        middle = time.process_time()
        kept = plain_loop(values, labels, selector.subsamples_)
        ours, theirs = middle - start, time.process_time() - middle
    print(f"GranularitySelector  {ours:6.2f} s")
    print(f"Loop over f_classif  {theirs:6.2f} s")
    print(f"{theirs / ours:.1f}× faster; {(kept & selector.get_support()).sum()} of {kept.sum()} features are the same")


if __name__ == "__main__":
    main()
