# GSTS's cleaning: 4 s epochs at 100 Hz. The paper gives no thresholds for bad channels or epochs, so the defaults apply.
cleaning:
  band: [1.0, 45.0]
  sfreq: 100.0
  reference: average
  epoch_seconds: 4.0
