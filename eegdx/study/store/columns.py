"""What the columns of each table mean. A key may name several columns, and `<...>` stands for any text."""

_MODEL = {"model": "The model's name"}
_FOLD = {"repeat, fold": "The repeat and the fold, from 0. The folds' numbers continue through the repeats"}
_SUBJECT = {
    "subject": "The person's id",
    "observation": "Only with a label for each session or recording: which one, such as `sub-01/post`",
    "group": "Only with `split.group`: the person's group",
}
_PREDICTION = {
    "predicted": "The predicted class or rating",
    "score": "For two classes, the positive class's probability or decision value. For more classes, that of the "
    "predicted class. In regression, the predicted rating",
    "p_<class>": "Each class's probability. It assumes equally common classes, and any calibration is to the training "
    "cohort, not to your clinic",
}
_LABEL = {"label": "The true class or rating"}
_STATUS = {"status, reason": "Whether the model can judge the recording, and if not, why"}
_LEVEL = {"level": "Whether subjects or, for a network, single epochs are counted"}
_VALUE = {"metric, value": "The metric's name, and its value"}
_ESTIMATE = {**_VALUE, "low, high": "The 95% confidence interval"}
_CHANCE = {"chance": "What guessing would reach"}
_NOTE = {"note": "A caveat, such as `simulated`"}
_THRESHOLD = {
    "fixed, aim": "What the threshold aims at, `specificity` or `sensitivity`, and at which value. Both are blank for "
    "the model's own threshold",
    "prevalence": "The prevalence that the predictive values assume",
}

RECORDINGS = {
    **_SUBJECT,
    "path": "The file",
    "status, reason": "`used` or `excluded`, and why it was excluded",
    "condition, session": "The recording's condition and visit",
    "label": "The class. It is blank for a rating, and a pretraining has no such column",
    "n_epochs, epochs_rejected": "The numbers of epochs that were kept and rejected",
    "epochs_clipped": "The rejected epochs that were clipped",
    "seconds_skipped": "The seconds of the condition that were left out before epochs were cut",
    "fraction_kept": "The share of its seconds that were not skipped, times the share of its epochs that were kept",
    "channels_interpolated, interpolated": "The number of interpolated channels, and their names",
    "components_removed, components": "The number of components that ICA removed, and their classes",
    "alpha_peak": "The alpha peak frequency in Hz, over the rear third of the electrodes",
    "duplicate_of": "The recording that holds the same signal, if any",
    "reference": "The references that the file states",
    "notes": "Problems that cleaning could not correct: mixed references, eyes open pooled with eyes closed, or faults "
    "in the signal",
    "review_code": "The name of the recording on the pages and in the sheet of a review by eye",
    "review": "Only with `data.review`: what the sheet marks in this recording. It is blank if the sheet has no row",
    "study_subject": "Only in an evaluation: the study's subject, if the signal is in both cohorts",
}
AUDIT = {
    "variable": "One of the audit's variables, or a column of your table",
    "metric, value": "How well that variable alone predicts held-out subjects: `auc` (chance is 0.5; with more "
    "classes, the mean of each against the rest), or `r2` in regression (chance is 0)",
    "p_value": "From a permutation test, already corrected for the number of variables",
    "flagged": "Whether `p_value` is at most 0.05",
}
SPLITS = {**_FOLD, **_SUBJECT, "role": "`train`, `validation`, `test` or `unused`"}
FEATURES = {
    **_SUBJECT,
    **_LABEL,
    "<covariate>": "Each column of the cohort's table, except those of free text",
    "<feature>.<condition>.<statistic>": "One feature. A value that cannot be measured is blank",
}
FEATURE_INDEX = {
    "name": "The column's name in `features.csv`, with a dot for each character that R's `read.csv` would change",
    "name_in_study": "The name that configs and analyses use",
    "feature": "The name without its condition and statistic",
    "family, view": "The family, and the broader group that attribution sums over",
    "granularity": "`channel`, `region` or `global`",
    "channel, region, band": "Such as `O1` or `F8-F7`; `frontal` or `frontal-parietal`; `alpha` or `theta/beta`",
    "condition": "Such as `eyes_closed`; for a contrast, `eyes_open-eyes_closed` or `eyes_open/eyes_closed`",
    "statistic": "One of the set's statistics, or `pooled` for a value from a whole recording",
    "label, unit": "The feature in words, and its unit",
    "fitted_on_everyone": "Whether the column depends on the subjects that it was fitted on, who here are all",
    "absent": "Why the column is empty for everyone, if it is",
}
PREDICTIONS = {**_MODEL, **_FOLD, **_SUBJECT, **_LABEL, **_PREDICTION}
EXTERNAL_PREDICTIONS = {**_MODEL, **_SUBJECT, **_LABEL, **_PREDICTION, **_STATUS}
METRICS = {**_MODEL, **_LEVEL, **_ESTIMATE, **_CHANCE, **_NOTE}
FOLD_METRICS = {**_MODEL, **_FOLD, **_LEVEL, **_VALUE}
GROUP_METRICS = {**_MODEL, "group, subjects": "The site, and its number of subjects", **_ESTIMATE, **_CHANCE, **_NOTE}
CLINICAL_METRICS = {
    **_MODEL,
    **_THRESHOLD,
    "chosen_on": "Whose predictions set the threshold: `inner folds`, `other folds`, `validation subjects` or "
    "`the study`",
    **_ESTIMATE,
    **_NOTE,
}
SUBGROUP_METRICS = {
    **_MODEL,
    "variable, subgroup": "The column that divides the subjects, and this part of them",
    "positives, negatives": "The numbers of people in each class. They are blank where they are withheld",
    **_ESTIMATE,
    **_NOTE,
}
ADDED_VALUE = {
    "model": "The reference, which predicts from age and sex alone, or one of the study's models",
    **_ESTIMATE,
    **_CHANCE,
    "gain, gain_low, gain_high": "The model's gain in AUC or R² over the reference or a guess, whichever is better, "
    "with its 95% interval",
    "p_value, p_holm": "The test of that gain, and the same corrected for the number of models",
    **_NOTE,
}
CHANCE = {
    **_MODEL,
    "metric, score": "The metric that is tested, and the model's value",
    "null_mean": "Its mean under shuffled labels",
    "p_value, q_value": "The one-sided p-value, and the same corrected for the number of models",
    "test": "`fixed scores` shuffles the labels against the model's predictions, and `fixed scores, widened` also "
    "doubles the variance of the result. `refitted` trains the model again for each shuffle",
    "permutations": "The number of shuffles",
}
CONFOUNDS = {
    "model, confound": "The model, and the confound that it is tested against",
    "verdict": "`passed` if the model predicts among subjects who are alike in the confound (p ≤ 0.05), and else "
    "`not_shown`. `passed_as_measured` if it passed against one of the audit's own variables, which rules nothing "
    "out. `inseparable` if the confound almost determines the target, and `constant` if it has one value",
    "metric, score": "AUC or R², and the model's value on all subjects",
    "confound_only": "That metric for the confound alone, with no EEG",
    "within_metric, within_strata": "AUC or r, and the model's value when only subjects of one stratum are compared",
    "within_low, within_high": "Its 95% interval",
    "p_value, test, permutations": "The permutation test of that value. The p-value is not corrected for the number "
    "of confounds or models",
    "subjects": "The number of subjects in the test",
    "mixed_subjects": "The number who share their stratum with someone of another label. Only they carry evidence",
    "lacking_confound": "The number who have no value for the confound, and are left out",
    "overlap": "The share of the target's variance that is left within strata. It is near 1 if the confound has "
    "nothing to do with the target, and 0 if each stratum holds a single class",
    "separable": "False if `overlap` is under 0.3, and `overlap` times the number of subjects is also under 20",
    "weakest_class": "With more than two classes, the one whose test against the rest decides",
    "together_verdict, together_p_value": "For a model that passes every confound, the result against all at once",
}
PREDICT = {
    **_MODEL,
    "path": "The file",
    "subject": "Only if a table or a folder names the subjects: the person's id",
    "observation": _SUBJECT["observation"],
    **_PREDICTION,
    "threshold": "Only from a calibration: the `score` at which this lab's answer changes. With more than two "
    "classes, someone is called ill if the illnesses' probabilities add up to more",
    "seen_in_training": "Whether this signal, even cropped or converted, helped to train a model that predicted it. "
    "Such a prediction is optimistic. An export cannot tell, and leaves it empty",
    "grade, graded_model": "The study's grade, and the primary model, which it is about. It is `ungraded` if the study "
    "has none, or if it is favourable and `--model` leaves out the primary model",
    "percentile": "The share of healthy people with a lower `score`, from 0 to 100. With more than two classes, it is "
    "of 1 less the controls' probability. It is empty with fewer than five controls",
    "score_sd_folds": "The standard deviation of `score` between the folds' models. It is empty with one fold",
    "score_se_epochs": "The standard error of `score`, from up to five stretches of the recording. It is empty with "
    "fewer than four epochs",
    **_STATUS,
    "n_epochs, channels_interpolated": "The numbers of clean epochs, and of missing or bad channels",
    "page": "Only with `--report`: the person's page",
    "fold, evidence, text, source": "Only with `--explain`: the fold whose model is explained, the evidence as JSON, "
    "the explanation, and what wrote it",
}
STATUSES = {
    "ok": "The recording passed the checks. That does not show that its prediction is right",
    "other_setup": "It was made with another set-up than any that the model was trained or calibrated on",
    "unfamiliar": "It is unlike the recordings that trained the model",
    "other_condition": "Its name or events state another condition than the study's. The name `rest` is accepted for "
    "both eyes open and eyes closed",
    "unchecked": "The study holds no summary of its training recordings to compare with. Either a fold trained on "
    "fewer than five subjects or families, or the study was stored without one, and its `fit` command will add it",
    "bad_covariate": "A column that this model reads or residualises is missing, is text in place of a number, is a "
    "category that no training subject had, or lies more than four standard deviations from their mean. A negative "
    "age counts as far out too. Other models still give their predictions",
    "failed": "The input could not be read or used",
}
"""The values of the column `status` in `PREDICT`."""
DEVIATIONS = {
    "subject": "The id, or the path of a file that was given alone",
    "observation": _SUBJECT["observation"],
    "feature": "The measure. With several conditions, its name starts with the condition, as in `eyes_open/alpha_peak`",
    "z, flagged": "The z-score among the controls, and whether it is flagged",
    "value, expected": "The person's value, and the controls' mean at that age",
    "low, high": "The range that holds 95% of controls",
    "status, page": "The recording's status, and the name of its page",
}
