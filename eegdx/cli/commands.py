"""One function for each command. Each imports only what it needs."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from eegdx.core.errors import UserError
from eegdx.core.progress import log
from eegdx.study.layers import dump_yaml, merged, read_option

if TYPE_CHECKING:
    from eegdx.study.config import Config


def fit(arguments: Namespace) -> None:
    if config := _config(arguments):
        from eegdx.study import commands, reporting

        folder = commands.fit(config)
        if config.fold is not None and len(folder.folds()) > 1:
            print(f"Fold {config.fold} is finished. Run the command without --fold to collect the study.")
            return
        print(*reporting.result_lines(folder), sep="\n")
        for name in (name for name, overrides in config.studies.items() if overrides is not None):
            said = reporting.audit_lines(folder)
            lines = [line for line in reporting.result_lines(folder.child(name)) if line not in said]
            print("", f"Child study {name}", *lines, sep="\n")
        print(f"Report: {folder.path / 'report.html'}")


def audit(arguments: Namespace) -> None:
    if config := _config(arguments):
        from eegdx.report.recordings import page_name
        from eegdx.study import commands, reporting
        from eegdx.study.folder import PRIVATE

        folder = commands.audit(config)
        recordings = folder.table("recordings")
        excluded = recordings[recordings.status == "excluded"].fillna({"subject": "", "path": "", "duplicate_of": ""})
        for reason, rows in excluded.groupby("reason"):
            names = [f"{r.subject or r.path}{r.duplicate_of and f' = {r.duplicate_of}'}" for r in rows.itertuples()]
            print(f"Excluded ({len(names)}): {reason}\n  {', '.join(names[:10])}{', ...' * (len(names) > 10)}")
        print("", folder.table("audit").to_string(index=False, float_format="{:.3g}".format, na_rep=""), "", sep="\n")
        print(*reporting.audit_lines(folder), sep="\n")
        print(f"Every recording, for you alone: {folder.path / PRIVATE / page_name(0)}")
        print(f"Report: {folder.path / 'report.html'}")


def features(arguments: Namespace) -> None:
    if config := _config(arguments):
        from eegdx.study import commands, reporting

        folder = commands.export_features(config)
        index = folder.table("feature_index")
        print(*reporting.audit_lines(folder), sep="\n")
        for reason, count in index.absent.value_counts().items():
            print(f"{count} columns are empty: {reason}")
        if learned := index.fitted_on_everyone.sum():
            print(f"{learned} columns were learned from all subjects, so do not train on them. See feature_index.csv.")
        print(f"{len(index)} features: {folder.path / 'features.csv'}")


def predict(arguments: Namespace) -> None:
    from eegdx.core.csv import csv_text
    from eegdx.study.predict import predict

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
        )
    if len(scored.table):
        print(csv_text(scored.table), end="")
    if scored.failures:
        raise UserError(" ".join(scored.failures))


def evaluate(arguments: Namespace) -> None:
    from eegdx.study.evaluate import evaluate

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
    print(evaluation.summary, f"Report: {evaluation.path / 'report.html'}", sep="\n")


def export(arguments: Namespace) -> None:
    from eegdx.study.export import export

    card = export(arguments.study, arguments.folder, arguments.fold, arguments.model, arguments.allow)
    print(f"Model card: {card}")


def report(arguments: Namespace) -> None:
    from eegdx.study.folder import StudyFolder
    from eegdx.study.reporting import write_report

    write_report(StudyFolder(arguments.study), arguments.show_ids, force=True)
    print(f"Report: {arguments.study / 'report.html'}")


def compare(arguments: Namespace) -> None:
    from eegdx.study.compare import compare

    print(compare(arguments.studies).to_string(index=False, float_format="{:.3g}".format, na_rep=""))


def simulate(arguments: Namespace) -> None:
    from eegdx.core.settings import describe, parse
    from eegdx.data.simulation import Simulation, simulate

    simulation = parse(Simulation, merged(read_option(key, text) for key, text in arguments.options))
    if arguments.print_config:
        print(dump_yaml(describe(simulation)), end="")
    elif arguments.folder is None:
        raise UserError("simulate needs a folder to write to, as in `eegdx simulate cohort`.")
    else:
        simulate(arguments.folder, simulation)
        log.info("Wrote a simulated cohort to %s", arguments.folder)


def download(arguments: Namespace) -> None:
    from eegdx.data.download import download_mumtaz

    download_mumtaz(arguments.folder)
    log.info("The Mumtaz cohort is in %s", arguments.folder)


def _config(arguments: Namespace) -> "Config | None":
    """The config, or None if --print_config asked only to print it."""
    from eegdx.study.config import load_config

    sources = [text if key == "config" else read_option(key, text) for key, text in arguments.options]
    if not arguments.print_config:
        return load_config(sources)
    with redirect_stdout(sys.stderr):
        text = load_config(sources).as_yaml()
    print(text, end="")
    return None
