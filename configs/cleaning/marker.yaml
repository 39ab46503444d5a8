# MARKER's cleaning: a Butterworth filter, the recording's own reference, and rejection of 2 s epochs.
cleaning:
  band: [1.0, 40.0]
  filter: butterworth
  sfreq: 250.0
  reference: native
  bad_channels: {variance_z: null, max_fraction: 0} # An interpolated channel would be coherent with its neighbours.
  epoch_seconds: 2.0
  rejection: {amplitude: 500.0, peak_to_peak: 1000.0, robust_z: 6.0}
  min_epochs: 30
