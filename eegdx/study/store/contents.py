"""The files that no step declares, because they are written one at a time and never replaced as a set."""

from eegdx.study.engine.step import File
from eegdx.study.store import columns
from eegdx.study.store.folder import CONFIG, FINISHED, MANIFEST

IN_EVERY_FOLDER = (
    File("eegdx-files.txt", "The names of the files that eegdx wrote. Keep it with the folder"),
    File(".eegdx-written/", "A checksum of each file that eegdx wrote"),
    File(".steps/", "A record of what each result was last made from"),
    File(".lock", "The lock that processes share"),
)
STUDY = (
    File(
        MANIFEST,
        "The format; the target, channels and rate; each subject's label and signal checksum; the settings and code "
        "behind each model and analysis; what the audit left untested; software versions",
    ),
    File(CONFIG, "Every setting that the study ran with, including the defaults"),
    File("folds/", "A folder `<model>/<fold>` for each trained model"),
    File("analyses/<name>/logged.json", "The numbers that an analysis sends to a tracked run"),
    File("analyses/<name>/*/", "An analysis's intermediate results, from which it resumes"),
    File("reference/computed/", "Any inner predictions that set the clinical thresholds"),
    File("reference/without-setup/", "The predictions without the signs of the recording set-up, for the grade"),
    File("reference/validation/", "In a sweep's trial, the validation metrics"),
    File("studies/", "Child studies, each in this same format"),
    File("external/", "A folder for each evaluation on another cohort"),
    File("starts/", "The weights that networks started from, with the signal fingerprints of those whom they had seen"),
    File("wandb/", "Runs that were tracked offline"),
)
FOLD = (
    File(FINISHED, "The test subjects' outputs, and their epochs'. It is written last, and marks the fold as finished"),
    File("network.pt", "A network's final weights"),
    File("last.ckpt", "The checkpoint of a network's last training pass"),
    File("history.csv", "A network's learning curve, with a row for each pass"),
    File("integrated_gradients-*.json", "A network's attributions by channel"),
    File("estimator.*", "A tabular model's estimator: `.ubj` for XGBoost, and else `.skops`"),
    File("steps.skops", "A tabular model's selectors and other steps"),
    File("tabular.json", "A tabular model's correction for unequal classes, or the shrinkage of its ratings"),
    File("linear.npz", "A linear model's weights"),
    File("pipeline.*", "A `PipelineLearner`'s fitted pipeline"),
    File("features.npz", "What the features learned, such as microstate maps"),
    File("scaling.npz", "The imputation, scaling and residualisation"),
    File("inputs.json", "Which inputs the model reads"),
    File("calibration.json", "The calibration of a model's probabilities"),
    File("held_out.npz", "The training subjects' held-out predictions. An export leaves them out"),
    File("fusion.npz", "A fusion model's biomarkers"),
    File("encoder/", "A fusion model's trained encoder"),
    File("encoder.json", "The checksum of a pretrained encoder's weights"),
    File("tuned.json", "What tuning chose, and the inner metric of every choice"),
    File("screened.json", "The families that screening kept"),
    File("inner_scores.json", "The inner metrics by which screening ranked the families"),
    File("trials/", "The inner fits of tuning and screening, from which they resume"),
    File("members/", "The members of an ensemble"),
)
PRETRAINING = (
    File("network.pt", "The pretrained weights. It is written last, and is the only file to share"),
    File("last.ckpt", "The checkpoint of the last pass"),
    File("history.csv", "The losses in each pass"),
    File("pretraining.json", "All that decides the weights"),
    File(CONFIG, "Every setting that it ran with"),
    File("origin.json", "How the weights were made, in words, for the methods of a study that starts from them"),
    File("people.json", "The signal fingerprints of the people whom the weights have seen"),
    File("recordings.csv", "Every recording, with its quality and whether it was used", columns.RECORDINGS),
    File("private/", "The pages on which `audit` shows you every recording. Do not share them"),
)
