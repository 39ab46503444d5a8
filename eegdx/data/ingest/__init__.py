"""From a cohort's files to a dataset of cached epochs, with an account of every recording."""

from eegdx.data.duplicates import Signature, matching_subjects
from eegdx.data.ingest.assemble import Ingested, ingest, subject_variables
from eegdx.data.ingest.entries import Cleaned, clean_recording
from eegdx.data.ingest.plan import plan_signal

__all__ = [
    "Cleaned",
    "Ingested",
    "Signature",
    "clean_recording",
    "ingest",
    "matching_subjects",
    "plan_signal",
    "subject_variables",
]
