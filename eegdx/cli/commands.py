"""One function for each command. Each imports only what it needs."""

import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from eegdx.cli.output import emit, say
from eegdx.core.config.agent import Trial, read_agents_option
from eegdx.core.config.layers import dump_yaml, merged, read_option
from eegdx.core.config.typed import Typed
from eegdx.core.errors import UserError
from eegdx.core.progress import log

if TYPE_CHECKING:
    import pandas as pd

    from eegdx.study.config import Config

_MOST_NAMED = 10


def _with_config(command: Callable[["Config"], None]) -> Callable[[Namespace], None]:
    """Run a command on the config that the arguments give, unless --print_config asks only to print it."""

    def run(arguments: Namespace) -> None:
        from eegdx.study.config import using_config

        sources = [_source(key, text) for key, text in arguments.options]
        if arguments.print_config:
            with redirect_stdout(sys.stderr), using_config(sources) as config:
                printed = config.as_yaml()
            emit(printed)
        else:
            with using_config(sources) as config:
                command(config)

    return run


@_with_config
def fit(config: "Config") -> None:
    from eegdx.study import commands
    from eegdx.study.steps import reporting

    folder = commands.fit(config)
    if config.fold is not None and len(folder.folds()) > 1:
        say(f"Fold {config.fold} is finished. Run the command without --fold to collect the study.")
        return
    say(*reporting.result_lines(folder))
    children = [name for name, overrides in config.studies.items() if overrides is not None]
    for name in children:
        say("", f"Child study {name}", *reporting.result_lines(folder.child(name), parent=folder))
    say(f"Report: {folder.path / 'report.html'}")


@_with_config
def audit(config: "Config") -> None:
    from eegdx.report.individual.recordings import page_name
    from eegdx.study import commands
    from eegdx.study.pretraining.commands import audit_pool, is_unlabelled
    from eegdx.study.steps import reporting
    from eegdx.study.store.folder import PRIVATE

    pages = f"Every recording, for a blind review by eye: {config.out_path / PRIVATE / page_name(0)}"
    if is_unlabelled(config):
        pool = audit_pool(config)
        _say_exclusions(pool.recordings)
        say(pool.summary(), "No confound was tested. To audit labels, name their column with --data.target.", pages)
        return
    folder = commands.audit(config)
    _say_exclusions(folder.table("recordings"))
    say("", folder.table("audit").to_string(index=False, float_format="{:.3g}".format, na_rep=""), "")
    say(*reporting.audit_lines(folder))
    say(pages, f"Report: {folder.path / 'report.html'}")


@_with_config
def pretrain(config: "Config") -> None:
    from eegdx.study.pretraining import commands

    pool = commands.pretrain(config)
    _say_exclusions(pool.recordings)
    losses = pool.history.train_loss
    say(pool.summary(), f"The loss was {losses.iloc[0]:.3g} in the first pass, and {losses.iloc[-1]:.3g} in the last.")
    say(f"Weights, for a network's init_from: {pool.path}")


@_with_config
def features(config: "Config") -> None:
    from eegdx.study import commands
    from eegdx.study.steps import reporting

    folder = commands.export_features(config)
    index = folder.table("feature_index")
    say(*reporting.audit_lines(folder))
    for reason, count in index.absent.value_counts().items():
        say(f"{count} columns are empty: {reason}")
    if learned := index.fitted_on_everyone.sum():
        say(f"{learned} columns were learned from all subjects, so do not train on them. See feature_index.csv.")
    say(f"{len(index)} features: {folder.path / 'features.csv'}")


def predict(arguments: Namespace) -> None:
    from eegdx.core.io.csv import csv_text
    from eegdx.study.deploy.predict import predict

    with redirect_stdout(sys.stderr):  # Standard output is the table's alone, whatever a library prints.
        scored = predict(
            arguments.study,
            arguments.files,
            fold=arguments.fold,
            models=arguments.model,
            allow=arguments.allow,
            explain=arguments.explain,
            force=arguments.force,
            overrides=[read_option(key, text) for key, text in arguments.options],
            report=arguments.report,
        )
    if len(scored.table):
        emit(csv_text(scored.table))
    if scored.failures:
        raise UserError(" ".join(scored.failures))


def evaluate(arguments: Namespace) -> None:
    from eegdx.study.deploy.evaluate import evaluate

    evaluation = evaluate(
        arguments.study,
        arguments.cohort,
        arguments.out,
        models=arguments.model,
        allow=arguments.allow,
        overrides=[read_option(key, text) for key, text in arguments.options],
        cache=arguments.cache,
        workers=arguments.workers,
        show_ids=arguments.show_ids,
    )
    say(evaluation.summary, f"Report: {evaluation.path / 'report.html'}")


def export(arguments: Namespace) -> None:
    from eegdx.study.deploy.export import export

    card = export(arguments.study, arguments.folder, arguments.fold, arguments.model, arguments.allow, arguments.onnx)
    say(f"Model card: {card}")


def calibrate(arguments: Namespace) -> None:
    from eegdx.study.deploy.calibrate import calibrate

    calibration = calibrate(
        arguments.study,
        arguments.controls,
        arguments.out,
        specificity=arguments.specificity,
        healthy=arguments.healthy,
        fold=arguments.fold,
        models=arguments.model,
        allow=arguments.allow,
        overrides=[read_option(key, text) for key, text in arguments.options],
        cache=arguments.cache,
    )
    say(calibration.summary, f"Calibrated model: {calibration.path}")


def report(arguments: Namespace) -> None:
    from eegdx.study.steps.reporting import write_report
    from eegdx.study.store.folder import StudyFolder

    write_report(StudyFolder(arguments.study), arguments.show_ids, force=True)
    say(f"Report: {arguments.study / 'report.html'}")


def compare(arguments: Namespace) -> None:
    from eegdx.study.compare import compare

    table = compare(arguments.studies, arguments.model)
    say(table.to_string(index=False, float_format="{:.3g}".format, na_rep=""))


def simulate(arguments: Namespace) -> None:
    from eegdx.core.config.settings import describe, parse
    from eegdx.data.simulation import Simulation, simulate

    simulation = parse(Simulation, merged(read_option(key, text) for key, text in arguments.options))
    if arguments.print_config:
        emit(dump_yaml(describe(simulation)))
    elif arguments.folder is None:
        raise UserError("simulate needs a folder to write to, as in `eegdx simulate cohort`.")
    else:
        simulate(arguments.folder, simulation)
        log.info("Wrote a simulated cohort to %s", arguments.folder)


def download(arguments: Namespace) -> None:
    from eegdx.data.download import download_mumtaz

    download_mumtaz(arguments.folder)
    log.info("The Mumtaz cohort is in %s", arguments.folder)


def _say_exclusions(recordings: "pd.DataFrame") -> None:
    excluded = recordings[recordings.status == "excluded"].fillna({"subject": "", "path": "", "duplicate_of": ""})
    for reason, rows in excluded.groupby("reason"):
        names = [_excluded_name(row) for row in rows.head(_MOST_NAMED).itertuples()]
        if len(rows) > _MOST_NAMED:
            names.append("...")
        say(f"Excluded ({len(rows)}): {reason}\n  {', '.join(names)}")


def _excluded_name(row: Any) -> str:
    name = row.subject or row.path
    return f"{name} = {row.duplicate_of}" if row.duplicate_of else str(name)


def _source(key: str, text: str) -> str | dict[str, Any]:
    if key == "config":
        return text
    read = read_agents_option if Trial.of_agent() else read_option
    value = read(key, text)[key]
    if key == "allow" and isinstance(value, Typed):  # As in `predict`, it may be repeated.
        return {"allow+": value.items()}
    return {key: value}
