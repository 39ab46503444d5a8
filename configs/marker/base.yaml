# What MARKER's experiments share. The channel map names the headset's channels, and leaves other files as they are.
include: [cleaning/marker]
data:
  channels: [Fp1, Fp2, F7, F8, P3, P4, O1, O2]
  channel_map: {EEG_1: Fp1, EEG_2: Fp2, EEG_3: F7, EEG_4: F8, EEG_5: P3, EEG_6: P4, EEG_7: O1, EEG_8: O2}
split: {scheme: loso}
