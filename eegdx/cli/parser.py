"""The command line. Options of a study are dotted keys, which the config checks."""

import re
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter, _SubParsersAction
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from eegdx.core.errors import UserError
from eegdx.core.version import __version__

_STUDY_OPTIONS = """\
You can set any key of a config as an option, and a later argument overrides an earlier one.
--print_config lists them all. These are the most common:
  --data.path PATH        a table of recordings, or a folder in a known layout
  --data.table FILE       a sheet of subjects and labels, for a plain folder of recordings
  --data.review FILE      the sheet of a review by eye that `audit` wrote, filled in
  --data.target COLUMN    the column to predict (default: diagnosis)
  --data.task TASK        classification or regression, if the target's values could be either
  --data.positive CLASS   the positive class, if the other has no name such as control or HC
  --data.conditions LIST  the conditions to use, such as [eyes_open, eyes_closed]
  --data.confounds LIST   columns to test the models against, such as [age, site]
  --clinical.prevalence P the share of patients that predictive values assume (default: 0.1)
  --out DIR               the study's folder (default: checkpoints/<name>)
  --cache DIR             the cache of clean epochs, which studies share (default: checkpoints/_cache)
  --seed N                the random seed (default: 0)
  --workers N             the number of processes (default: one for each core, up to 8)
  --fold K                train only this fold; a later run without --fold collects the results
  --ckpt_path FILE        resume one model and fold from this checkpoint (last: resume every fit)
  --redo NAMES            train or compute these models or analyses again
  --allow PACKAGE         let a stored study's config load classes from this package
  --trainer.KEY VALUE     an argument of Lightning's Trainer, such as max_epochs or devices
  --wandb.project NAME    track in Weights & Biases

example: eegdx %s --config starter/%s --data.path cohort.csv"""
_STUDY = "the study's folder, as `fit` wrote it"
_MODELS = "a finished study's folder, or a folder that `export` or `calibrate` wrote"
_SHORT_RECORDINGS = (
    "To assess recordings with fewer clean epochs than the study asked for: --cleaning.min_epochs 2.\n"
    "No other setting of the cleaning can be changed."
)
_WITH_OPTIONS = {
    "fit": "train and test a study's models, or resume an interrupted study",
    "audit": "read and clean a cohort, and look for duplicates and confounds, without training",
    "pretrain": "train a network on recordings without labels, for a study to start from with init_from",
    "features": "write a table of EEG features with a row for each subject",
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def parse_arguments(argv: Sequence[str]) -> Namespace:
    """Parse the command line. `options` holds the (key, text) pairs for the config, including `--config`, in order."""
    options: list[tuple[str, str]] = []
    rest = list(argv)
    if argv and argv[0] in (*_WITH_OPTIONS, "simulate"):
        options, rest = _take_options(argv, r"(?!help$|print_config$)[\w.+ -]+")
    elif argv and argv[0] in ("predict", "evaluate"):
        keys = r"(data|analyses|models|cleaning)\.[\w.+ -]+"
        if argv[0] == "evaluate":
            keys += r"|split\.group|clinical\.\w+"
        options, rest = _take_options(argv, keys)
    elif argv and argv[0] == "calibrate":
        options, rest = _take_options(argv, r"(data|cleaning)\.[\w.+ -]+")
    arguments = _parser().parse_args(rest)
    arguments.options = options
    return arguments


def command_parsers() -> Mapping[str, ArgumentParser]:
    """Each command's parser, by the command's name."""
    commands = next(action for action in _parser()._actions if isinstance(action, _SubParsersAction))
    return commands.choices


def _take_options(argv: Sequence[str], keys: str) -> tuple[list[tuple[str, str]], list[str]]:
    options, rest, words = [], [], list(argv)
    while words:
        word = words.pop(0)
        flag, equals, text = ("--config" if word == "-c" else word).partition("=")
        if not re.fullmatch(f"--(?:{keys})", flag):
            rest.append(word)
        elif equals or (words and not words[0].startswith("--")):
            options.append((flag[2:], text if equals else words.pop(0)))
        else:
            raise UserError(f"{flag} has no value. Give one after it.")
    return options, rest


def _parser() -> ArgumentParser:
    parser = _Parser(prog="eegdx", description="Predict diagnoses and symptom ratings from EEG. Research use only.")
    parser.add_argument("--version", action="version", version=f"eegdx {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, epilog: str = "") -> ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, formatter_class=RawDescriptionHelpFormatter
        )

    for name, summary in _WITH_OPTIONS.items():
        study = command(name, summary, _STUDY_OPTIONS % (name, "pretrain" if name == "pretrain" else "quick"))
        study.add_argument("-c", "--config", help="a YAML file, or a built-in config such as demo; may be repeated")
        study.add_argument("--print_config", action="store_true", help="print every setting with its value, and stop")

    predict = command(
        "predict",
        "predict from raw recordings with a finished study or an export, and print CSV",
        "Dotted options, such as --data.units uV, override the study's settings for reading the new files.\n"
        + _SHORT_RECORDINGS,
    )
    predict.add_argument("study", type=Path, help=_MODELS)
    predict.add_argument("files", type=Path, nargs="+", metavar="file", help="recordings, or one table of them")
    predict.add_argument(
        "--fold",
        type=int,
        help="use this fold's model, not the mean of all folds; its test subjects then match predictions.csv",
    )
    predict.add_argument("--explain", action="store_true", help="add evidence and a written explanation, from one fold")
    predict.add_argument("--report", type=Path, metavar="DIR", help="write a page for each person, and deviations.csv")
    predict.add_argument(
        "--force",
        action="store_true",
        help="also give the predictions that would be withheld; their status and reason do not change",
    )

    evaluate = command(
        "evaluate",
        "test a finished study or an exported model on a labelled cohort from elsewhere",
        "The --data options of `fit` say how to read the cohort, such as --data.table FILE or --data.target COLUMN.\n"
        "Of the study's own, only the target, conditions, label_per, montage and skip_annotations are inherited.\n"
        "To count relatives once: --split.group COLUMN. By default it is the study's column, if the cohort has that.\n"
        'To map its classes to those of the study: --data.merge.patient "[MDD, BD]".\n'
        "To state the prevalence that predictive values assume: --clinical.prevalence 0.25. By default, the study's.\n"
        + _SHORT_RECORDINGS,
    )
    evaluate.add_argument("study", type=Path, help=_MODELS)
    evaluate.add_argument("cohort", type=Path, nargs="+", help="a table, a folder in a known layout, or BIDS roots")
    evaluate.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="a new or empty folder (default: external/COHORT in a study, EXPORT-external/COHORT beside an export)",
    )
    evaluate.add_argument("--cache", type=Path, metavar="DIR", help="keep the clean epochs here for the next run")
    evaluate.add_argument("--workers", type=int, metavar="N", help="the number of processes that clean recordings")

    export = command("export", "write a study's models and a model card to a folder that can be sent to another lab")
    export.add_argument("study", type=Path, help=_STUDY)
    export.add_argument("folder", type=Path, help="a new or empty folder to write to")
    export.add_argument("--fold", type=int, help="export this fold's models alone")
    export.add_argument("--onnx", action="store_true", help="add an ONNX file for each network and fold")

    calibrate = command(
        "calibrate",
        "adapt a study or an export to your lab, from ten or more of its healthy people",
        "Dotted options, such as --data.units uV or --cleaning.min_epochs 5, say how to read the controls' files.\n"
        "They are not stored, so give the --data options to `predict` too.",
    )
    calibrate.add_argument("study", type=Path, help=_MODELS)
    calibrate.add_argument("controls", type=Path, nargs="+", help="recordings, or a table or a folder of them")
    calibrate.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        required=True,
        help="a new or empty folder, or an earlier calibration of the same models on the same recordings",
    )
    calibrate.add_argument(
        "--specificity",
        type=float,
        default=0.9,
        help="the share of healthy people to call healthy (default: 0.9); 0.95 needs 19 controls",
    )
    calibrate.add_argument("--healthy", metavar="CLASS", help="the model's healthy class, if its name does not tell")
    calibrate.add_argument("--fold", type=int, help="calibrate this fold's models alone")
    calibrate.add_argument("--cache", type=Path, metavar="DIR", help="keep the clean epochs here for the next run")

    for user in (predict, evaluate, export, calibrate):
        user.add_argument("--model", action="append", default=[], help="use this model alone; may be repeated")
        user.add_argument(
            "--allow",
            action="append",
            default=[],
            metavar="NAME",
            help="let the study load this package or language model",
        )

    report = command("report", "rebuild a study's report")
    report.add_argument("study", type=Path, help=_STUDY)
    for page in (report, evaluate):
        page.add_argument("--show_ids", "--show-ids", action="store_true", help="show subject ids, and not pseudonyms")

    compare = command("compare", "compare models on the people whom they share")
    compare.add_argument(
        "studies", type=Path, nargs="+", metavar="study", help="one or more folders of finished studies"
    )
    compare.add_argument(
        "--model",
        action="append",
        default=[],
        help="compare only the model of this name in each study, or with STUDY/NAME in one; may be repeated",
    )

    simulate = command(
        "simulate",
        "write a simulated BIDS cohort with known effects",
        "Any setting of the simulation is an option, such as --seed 1. --print_config lists them.",
    )
    simulate.add_argument("folder", type=Path, nargs="?", help="a new or empty folder to write to")
    simulate.add_argument("--print_config", action="store_true", help="print the simulation's settings and stop")

    download = command("download", "fetch a public cohort")
    download.add_argument("cohort", choices=["mumtaz"], help="the cohort's name, which is mumtaz")
    download.add_argument("folder", type=Path, help="the folder to download into")
    return parser
