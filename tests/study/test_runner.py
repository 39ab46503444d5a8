"""The runner on steps of its own: what runs, what a change reaches, and what a kill at any point leaves."""

import itertools
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from eegdx.core.errors import UserError
from eegdx.core.io.commit import committing
from eegdx.core.io.files import write_text
from eegdx.study.engine.runner import StepRunner
from eegdx.study.engine.step import File, Outcome, Step

FIRST = Step("parts/first", ("number",), (File("first.txt", "A test's output"),))
SECOND = Step("second", ("parts",), (File("second/", "A test's output"),))
APART = Step("apart", (), (File("apart.txt", "A test's output"),))
SET = ("parts/", "done.txt")


class Killed(BaseException):
    pass


def visible(folder):
    paths = [path for path in folder.rglob("*.txt") if "/." not in f"/{path.relative_to(folder)}"]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def run_all(folder, number, settings=None):
    """The names of the steps that ran."""
    runner, ran = StepRunner(folder, [FIRST, SECOND, APART], {"number": lambda: number}), []
    for step, name, text in ((FIRST, "first", str(abs(number))), (SECOND, "second/a", "a"), (APART, "apart", "b")):

        def make(out, name=name, text=text, step=step):
            ran.append(step.name)
            write_text(out / f"{name}.txt", text)

        runner.run(step, make, settings if step is APART else None)
    return ran


def test_a_step_runs_when_an_input_a_setting_or_an_output_has_changed(tmp_path):
    assert run_all(tmp_path, 1) == ["parts/first", "second", "apart"]
    assert run_all(tmp_path, 1) == []
    assert run_all(tmp_path, -1) == ["parts/first"]
    assert run_all(tmp_path, 2) == ["parts/first", "second"]
    assert run_all(tmp_path, 2, "other") == ["apart"]
    (tmp_path / "first.txt").write_text("edited")
    (tmp_path / "second/a.txt").unlink()
    assert run_all(tmp_path, 2, "other") == ["parts/first", "second"]
    assert [path.read_text() for path in tmp_path.glob("first.txt.changed-*")] == ["edited"]


def test_a_change_withdraws_what_is_made_from_it_and_none_of_the_users_files(tmp_path):
    run_all(tmp_path, 1)
    (tmp_path / "second/mine.txt").write_text("mine")
    StepRunner(tmp_path, [FIRST, SECOND, APART]).withdraw(["number"])
    assert visible(tmp_path) == {"apart.txt": "b", "second/mine.txt": "mine"}


def test_a_provisional_result_is_kept_and_made_again(tmp_path):
    runner = StepRunner(tmp_path, [APART])
    runner.run(APART, lambda out: write_text(out / "apart.txt", "draft") or Outcome.PROVISIONAL)
    assert visible(tmp_path) == {"apart.txt": "draft"} and not runner.is_current(APART)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_result_whose_input_changes_while_it_is_made_is_not_kept(in_place, tmp_path):
    run_all(tmp_path, 1)
    step = replace(FIRST, in_place=in_place)
    runner = StepRunner(tmp_path, [step])

    def make(out):
        runner.withdraw(["number"])
        write_text(out / "first.txt", "stale")

    with pytest.raises(UserError, match="Another run has changed"):
        runner.run(step, make)
    assert "first.txt" not in visible(tmp_path)


def write_set(folder, files):
    with committing(folder, SET) as staging:
        for name, text in files.items():
            write_text(staging / name, text)


OLD = {"parts/a.txt": "old", "parts/gone.txt": "old", "done.txt": "old"}
NEW = {"parts/a.txt": "new", "parts/more/b.txt": "new", "done.txt": "new"}


def test_a_users_file_in_the_way_or_a_failure_leaves_the_old_set(tmp_path):
    write_set(tmp_path, OLD)
    with pytest.raises(ValueError, match="not among the outputs"):
        write_set(tmp_path, NEW | {"stray.txt": ""})
    (tmp_path / "parts/more").mkdir()
    (tmp_path / "parts/more/b.txt").write_text("mine")
    with pytest.raises(UserError, match="not written by eegdx"):
        write_set(tmp_path, NEW)
    assert visible(tmp_path) == OLD | {"parts/more/b.txt": "mine"}


def test_a_kill_at_any_point_leaves_one_whole_set_or_an_unmarked_part_of_one(tmp_path, monkeypatch):
    for allowed in itertools.count():
        write_set(folder := tmp_path / str(allowed), OLD)
        calls = itertools.count()

        def dying(method, calls=calls, allowed=allowed):
            def call(*arguments, **options):
                if next(calls) >= allowed:
                    raise Killed
                return method(*arguments, **options)

            return call

        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(Path, "replace", dying(Path.replace))
            patch.setattr(Path, "unlink", dying(Path.unlink))
            write_set(folder, NEW)
        left = visible(folder)
        assert left in (OLD, NEW) or ("done.txt" not in left and len(set(left.values())) <= 1)
        write_set(folder, NEW)
        assert visible(folder) == NEW and not list(folder.rglob("*.changed-*"))
        if left == NEW:
            break
    assert allowed > 8
