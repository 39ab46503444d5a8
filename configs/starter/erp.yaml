# Evoked responses: trees and two linear models on each person's averages and difference waves, and their mean.
# Needs --data.path and the events' names, as in --data.events.standard.start "S 1" --data.events.target.start "S 2".
name: erp
data:
  event_window: [-0.2, 0.8]
cleaning:
  # A higher lower edge would distort slow components such as the P300.
  band: [0.1, 30]
  rejection:
    peak_to_peak: 150
features:
  preset: erp
models:
  xgboost:
    class_path: eegdx.tabular.TabularLearner
  components:
    class_path: eegdx.tabular.LinearLearner
  waveform:
    class_path: eegdx.tabular.LinearLearner
    init_args:
      features: {preset: erp_waveform}
  ensemble:
    class_path: eegdx.learning.Ensemble
    init_args:
      members: [xgboost, components, waveform]
