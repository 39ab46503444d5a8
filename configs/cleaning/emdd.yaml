# E-MDD's cleaning: ICA against eye and muscle artefacts, then the central 4 s of 6 s windows that overlap by half.
cleaning:
  band: [0.1, 70.0]
  notch: [50.0, 60.0] # The paper removes 50 Hz. Removing 60 Hz too suits cohorts from any country.
  sfreq: 256.0
  reference: average # ICLabel and EEGPT were both trained on it.
  bad_channels: {variance_z: null}
  ica:
    remove: [eye, muscle]
  epoch_seconds: 4.0
  step_seconds: 3.0
  margin_seconds: 1.0
  rejection: {peak_to_peak: null, robust_z: null}
