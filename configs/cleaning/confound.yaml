# CONFOUND's cleaning: bad channels, ICA with ICLabel, and 2 s epochs at the recordings' own rate.
cleaning:
  band: [0.5, 45.0]
  notch: [50.0, 60.0] # The paper removes 50 Hz. Removing 60 Hz too suits cohorts from any country.
  sfreq: null
  reference: average
  bad_channels: {variance_z: 5.0, kurtosis_z: 3.0, min_correlation: 0.4}
  ica:
    n_components: 20
    method: picard
    remove: [muscle, eye, heart, line_noise, channel_noise]
    threshold: 0.6
  epoch_seconds: 2.0
  rejection: {peak_to_peak: 200.0, variance_z: 4.0, robust_z: null}
  min_epochs: 30
