# GSTS against no selection on PEARL's depression scores, with eyes closed and with eyes open.
include: [selectors.yaml]
name: gsts-pearl
data: {target: BDI}
models: {flat: null, l1: null, elastic_net: null, pca: null, gsts_compact: null}
analyses:
  selectors:
    grid: &grid {paradigms: [eyes_closed, eyes_open], targets: [BDI]}
  roc:
    class_path: eegdx.analyses.gsts.RocPanels
    init_args: {grid: *grid, permutations: 1000}
  all_subjects:
    class_path: eegdx.analyses.gsts.AllSubjects
    init_args:
      grid: *grid
      models: [gsts]
      learner: {class_path: eegdx.tabular.TabularLearner, steps: [eegdx.tabular.GranularitySelector]}
