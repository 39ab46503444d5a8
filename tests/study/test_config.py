import functools
import operator
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eegdx
from eegdx.analyses.confounds import ConfoundTest
from eegdx.core.config.layers import SHIPPED, load_yaml, merged, read_option
from eegdx.core.config.settings import describe
from eegdx.core.errors import UserError
from eegdx.study.config import load_config
from tests.layouts import HEADSET, write_table
from tests.running import refusal, succeed

CLEAN = "seed: 3\nname: épreuve\ndata:\n  confounds: [age, site]\nsplit:\n  folds: 4\n"


def options(*pairs):
    return load_config(["starter/trees", *(read_option(key, text) for key, text in pairs)])


@pytest.mark.parametrize("path", sorted(SHIPPED.rglob("*.yaml")), ids=lambda path: str(path.relative_to(SHIPPED)))
@pytest.mark.slow
def test_printed_config_resolves_to_itself(path, tmp_path):
    printed = tmp_path / "printed.yaml"
    printed.write_text(succeed("fit", "--config", path, "--print_config").out, encoding="utf-8")
    config = load_config([path])
    assert describe(load_config([printed])) == describe(config)
    assert all(config.child(name).overridden(each or {}).learners() for name, each in config.studies.items())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n# mine\n{CLEAN}\n\n".encode(),
        CLEAN.replace("[age, site]", "age, site").replace("3", '"3"').encode(),
        CLEAN.replace("split:\n  folds", "split.folds").encode(),
    ],
)
def test_config_as_people_save_it(content, tmp_path):
    (tmp_path / "mine.yaml").write_bytes(content)
    config = load_config([tmp_path / "mine.yaml"])
    assert (config.seed, config.name, config.data.confounds, config.split.folds) == (3, "épreuve", ("age", "site"), 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        (b"seed: 1\nseed: 2\n", "line 2"),
        (b"data:\n\tpath: x\n", "line 2"),
        (b"seed: !!python/object/apply:os.getpid []\n", "line 1"),
        (b"seed:1\n", "space after the colon"),
        (b"data:\n  select:\n    bdi: >5\n", "line 3: an empty block of text. Put a value"),
        (b"data: {select: {arm: !=B}}", "in quotes"),
        (b"include: mine.yaml\n", "includes itself"),
    ],
)
def test_unreadable_config_names_the_cause(content, message, tmp_path):
    (tmp_path / "mine.yaml").write_bytes(content)
    assert message in refusal("fit", "--config", tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("data.pth", "x", "Did you mean data.path?"),
        ("models.xgboost.init_args.estimater", "x", "Did you mean models.xgboost.estimator?"),
        ("split.folds", "many", "split.folds is 'many'. Set it to a whole number"),
        ("split.folds", "2.5", "whole number"),
        ("split.scheme", "random", "one of kfold, loso, locked"),
        ("cleaning.band", "[1]", "list of 2"),
        ("models.other.class_path", "pathlib.Path", "subclass of Learner"),
        ("models.other.class_path", "nowhere.Learner", "cannot be imported"),
        ("models.other.batch_size", "3", "Give it a class_path"),
        ("name", "../up", "cannot name a folder"),
        ("optimizer.lr", "0.1", "Set models.NAME.optimizer instead"),
        ("data.batch_size", "8", "Set models.NAME.batch_size instead"),
        ("seed_everything", "1", "Set seed instead"),
    ],
)
def test_wrong_option(key, text, message):
    with pytest.raises(UserError, match=message):
        options((key, text))


def test_paths_and_names_are_taken_as_typed():
    config = options(("data.path", "[new] cohort #2/a: b.csv"), ("data.positive", "01"), ("out", "2024"))
    assert (config.data.path, config.data.positive, config.out) == ("[new] cohort #2/a: b.csv", "01", "2024")
    assert options(("data.path", "[a, b]")).data.paths == ("a", "b")


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        *(("data.select.x", text, text) for text in (">5", ">=18", "!=B", "<=2.5", "*", "007", "a: b", "A #2", "|")),
        ("data.select.x", '">5"', ">5"),
        ("data.select.x", "[>=18, <65]", [">=18", "<65"]),
        ("data.select.x", '[">=18", "a, b"]', [">=18", "a, b"]),
        ("data.select.x", "[1, 02, MDD]", [1, "02", "MDD"]),
        ("data.select.x", "1", 1),
        ("data.select.x", "null", None),
        *(
            ("data.pattern", text, text)
            for text in ("{subject}_{condition}.edf", "{subject}", "*_{subject}", "[a] {subject}")
        ),
        ("data.sheet", "1.10", "1.10"),
        ("data.positive", "1.10", "1.10"),
        ("data.confounds", "[age, sex] ", ["age", "sex"]),
        ("data.sheet", "[old]", "[old]"),
        ("data.confounds", "1e3,true", ["1e3", "true"]),
        ("data.columns", "{subject: Patient no}", {"subject": "Patient no"}),
        ("data.events.rest.start", "S  4", "S  4"),
        ("cleaning.notch", "[50, 1e2]", [50.0, 100.0]),
        ("cleaning.sfreq", "256", 256.0),
        ("report.show_ids", "True", True),
        ("trainer.devices", "[0, 1]", [0, 1]),
        ("trainer.max_time", "00:01:00:00", "00:01:00:00"),
        ("trainer.gradient_clip_val", "1e-1", 0.1),
    ],
)
def test_a_value_is_read_by_its_settings_type(key, text, value):
    config = options((key, text))
    found = functools.reduce(operator.getitem, key.split("."), describe(config))
    assert (found, type(found)) == (value, type(value))
    printed = load_yaml(config.as_yaml(), "")
    assert printed == {key: value for key, value in describe(config).items() if key in printed}


def test_the_advice_in_error_messages_works_when_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path, subjects=4, seconds=12, channels=HEADSET, conditions=("eyes_closed",))
    table = pd.read_csv("cohort.csv").rename(columns={"subject": "Patient no", "path": "EEG file"})
    table.drop(columns=["EEG file", "condition"]).assign(
        bdi=[3, None, 6, 9], diagnosis=["HC", "HC", "MDD", "HC"]
    ).to_csv("sheet.csv", index=False)
    typed = ["audit", "--workers", "1", "--data.path", ".", "--data.table", "sheet.csv"]
    typed += shlex.split(re.search(r"as in (--.*')\.", refusal(*typed))[1])
    typed += ["--data.pattern", *shlex.split(re.search(r"Set data.pattern, as in ('.*?')", refusal(*typed))[1])]
    succeed(*typed, "--data.select.bdi", ">5")
    assert list(eegdx.load("checkpoints/study").table("recordings").query("status == 'used'").subject) == ["p03", "p04"]
    table.to_csv("cohort.csv", index=False)
    typed = [*typed[:3], *typed[7:9], "--data.path", "cohort.csv"]
    succeed(*typed, *shlex.split(re.search(r"as in (--.*?')[,]", refusal(*typed))[1]))


def test_the_default_analysis_takes_settings_without_its_class():
    for config in (
        options(("analyses.confounds.refit", "never")),
        options().overridden({"analyses.confounds.init_args.refit": "never"}),
    ):
        assert config.analyses["confounds"] == ConfoundTest(refit="never")


@pytest.mark.parametrize("name", ["e\u0301preuve", "अध्ययन"])
def test_a_name_may_have_combining_marks(name):
    assert options(("name", name)).out_path.name == name


def test_init_args_may_be_left_out_and_another_class_starts_afresh():
    svm = [("models.xgboost.estimator", "sklearn.svm.SVC"), ("models.xgboost.estimator.C", "1e-2")]
    assert options(*svm).models["xgboost"].estimator.init_args == {"C": 0.01}
    other = ("models.xgboost.estimator.class_path", "sklearn.naive_bayes.GaussianNB")
    assert options(*svm, other).models["xgboost"].estimator.init_args == {}


def test_lists_are_replaced_or_appended_to():
    assert options(("data.confounds", "age"), ("data.confounds", "sex")).data.confounds == ("sex",)
    assert options(("data.confounds", "age"), ("data.confounds+", "sex")).data.confounds == ("age", "sex")


def test_a_top_level_optimizer_is_sent_to_the_configs_network():
    message = refusal("fit", "--config", "starter/all", "--optimizer", "SGD", "--optimizer.lr", 0.1)
    assert "--models.eegnet.optimizer" in message


def test_callbacks_and_loggers_are_spelt_as_in_lightnings_cli():
    callbacks = [("trainer.callbacks+", "LearningRateMonitor"), ("trainer.callbacks+", "EarlyStopping")]
    arguments = [("trainer.callbacks.monitor", "train_loss"), ("trainer.callbacks.init_args.patience", "2")]
    trainer = options(*callbacks, *arguments, ("trainer.logger", "CSVLogger"), ("trainer.logger.name", "a")).trainer
    stopping = {"monitor": "train_loss", "patience": 2}
    assert trainer["callbacks"] == [
        "lightning.pytorch.callbacks.LearningRateMonitor",
        {"class_path": "lightning.pytorch.callbacks.EarlyStopping", "init_args": stopping},
    ]
    assert trainer["logger"] == {"class_path": "lightning.pytorch.loggers.CSVLogger", "init_args": {"name": "a"}}
    listed = options(("trainer.callbacks", "[Timer, mine.Timer]"), ("trainer.logger", "False")).trainer
    assert listed == {"callbacks": ["lightning.pytorch.callbacks.Timer", "mine.Timer"], "logger": False}


def test_an_argument_goes_to_the_last_transform():
    key = "models.eegnet.augmentation.transforms"
    layers = [read_option(f"{key}+", "FTSurrogate"), read_option(f"{key}.probability", "0.5")]
    [transform] = load_config(["starter/eegnet", *layers]).models["eegnet"].augmentation.transforms
    assert (transform.class_path, transform.init_args) == ("braindecode.augmentation.FTSurrogate", {"probability": 0.5})


def test_study_features_reach_models_that_have_none_of_their_own():
    config = options(
        ("features.preset", "gsts"),
        ("models.own", "eegdx.tabular.TabularLearner"),
        ("models.own.features.preset", "emdd"),
    )
    assert {name: x.features.preset for name, x in config.learners().items()} == {"xgboost": "gsts", "own": "emdd"}


plain = st.recursive(st.integers(), lambda inner: st.dictionaries(st.sampled_from("abc"), inner, min_size=1))


@given(st.lists(st.dictionaries(st.sampled_from("abc"), plain), min_size=1, max_size=4))
def test_last_layer_wins_and_repeating_it_changes_nothing(layers):
    def holds(result, layer):
        return all(holds(result[k], v) for k, v in layer.items()) if isinstance(layer, dict) else result == layer

    assert holds(merged(layers), layers[-1])
    assert merged([*layers, layers[-1]]) == merged(layers)


def test_import_and_help_load_no_heavy_library():
    program = (
        "import sys, contextlib, eegdx.cli\n"
        "with contextlib.suppress(SystemExit): eegdx.cli.main(['fit', '--help'])\n"
        "sys.exit(len({'numpy', 'pandas', 'torch', 'jsonargparse'} & set(sys.modules)))"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, "--data.path" in result.stdout) == (0, True)
