"""Norms and pages on real cohorts: `python -m benchmarks.people flags STUDY...` or `pages STUDY TABLE`.

`flags` counts the studies' own controls who are flagged beside all the others, and beside ten of them.
`pages` times `predict --report` on a table with labels, and gives each diagnosis's mean z.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from eegdx.data.layouts.rules.labels import control_class
from eegdx.screening.deviations import Comparison
from eegdx.screening.measures import Measures
from eegdx.screening.norms import Norms, ages_of, epoch_counts
from eegdx.study.signals import stored_dataset
from eegdx.study.store.folder import StudyFolder


def flags(*studies):
    for study in studies:
        data = stored_dataset(StudyFolder(Path(study)))
        healthy = data.select(data.labels.index[data.labels == data.target.classes.index(control_class(data.target))])
        count, rng = len(healthy), np.random.default_rng(0)
        flagged = _flagging(healthy)
        alone = sum(flagged(np.delete(np.arange(count), row), [row])[0] for row in range(count))
        orders = [rng.permutation(count) for _ in range(50)]
        by_ten = np.mean([flagged(order[:10], order[10:]) for order in orders])
        print(f"{Path(study).name}: {alone} of {count} beside all the others, {by_ten:.1%} beside ten")


def _flagging(healthy):
    measures = Measures(healthy.signal)
    values, ages, epochs = measures.of(healthy), ages_of(healthy).to_numpy(), epoch_counts(healthy)

    def flagged(controls, rows):
        norms = Norms.fit(values[controls], ages[controls], epochs[controls])
        comparisons = [Comparison(measures, values[row], norms.expected(ages[row])) for row in rows]
        return [(np.abs(comparison.z.measures) > comparison.limit).any() for comparison in comparisons]

    return flagged


def pages(study, table):
    people = pd.read_csv(table)
    one = _seconds("predict", study, Path(table).parent / people.path[0])
    with tempfile.TemporaryDirectory() as folder:
        every = _seconds("predict", study, table, "--force", "--report", folder)
        deviations = pd.read_csv(Path(folder) / "deviations.csv").merge(people[["subject", "diagnosis"]])
    print(f"CPU time: {one:.2f} s for one file, {every:.1f} s for {len(people)} pages")
    by_person = deviations.groupby(["diagnosis", "subject"]).flagged.any()
    print(by_person.groupby("diagnosis").agg(["sum", "count"]).to_string())
    print(deviations.pivot_table("z", "feature", "diagnosis", sort=False).round(1).to_string())


def _seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "eegdx", *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    {"flags": flags, "pages": pages}[sys.argv[1]](*sys.argv[2:])
