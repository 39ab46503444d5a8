# CONFOUND's brain age. The paper uses XGBoost alone; the study's networks are retrained on age as well.
include: [main.yaml]
analyses:
  brain_age:
    class_path: eegdx.analyses.brain_age.BrainAge
studies:
  eyes_open: {analyses: {brain_age: null}}
