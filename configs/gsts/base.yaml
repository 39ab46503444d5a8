# What GSTS's experiments share. The study itself is the first cell of their grid.
include: [cleaning/gsts]
data:
  target: p_factor
  conditions: [eyes_closed]
  extremes: [0.3, 0.7]
features: {preset: gsts}
