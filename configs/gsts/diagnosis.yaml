# GSTS against no selection on any cohort with a diagnosis, such as Mumtaz. Needs only --data.path.
include: [selectors.yaml]
name: gsts-diagnosis
data: {target: diagnosis, conditions: [], extremes: null}
models: {flat: null, l1: null, elastic_net: null, pca: null, gsts_compact: null}
analyses:
  selectors:
    grid: {paradigms: [], targets: []}
  density:
    class_path: eegdx.analyses.gsts.SelectionDensity
