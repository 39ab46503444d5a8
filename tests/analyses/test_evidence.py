import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from eegdx.analyses.analysis import StoredFold
from eegdx.analyses.evidence import BiomarkerSweep, EvidenceSettings, Explanations
from eegdx.analyses.evidence.attribution import deep_shap, ranked_dimensions
from eegdx.analyses.evidence.basis import Basis
from eegdx.analyses.evidence.subjects import Observed, evidence
from eegdx.analyses.evidence.sweep import stability
from eegdx.analyses.narration import LocalLanguageModel, ServedLanguageModel
from eegdx.analyses.narration.grammar import PARTS, template
from eegdx.core.config.components import only_from
from eegdx.core.errors import UserError
from eegdx.core.findings import Card, Table, Verdict
from eegdx.data.target import Target
from eegdx.evaluation.splits import SplitSettings, make_folds
from eegdx.learning import FitContext
from eegdx.learning.folds import fit_fold
from eegdx.models import FusionHead
from tests.datasets import make_dataset, store
from tests.explanations import chat_server, completion, follow_schema
from tests.fusion import small_fusion


def compute(tasks, description, models=()):
    return {key: json.loads(json.dumps(task(), default=lambda a: a.tolist())) for key, task in tasks.items()}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    data = make_dataset(root / "cache", n_subjects=26, n_epochs=10)
    split, learner, context = SplitSettings(scheme="locked"), small_fusion(), FitContext(seed=0)
    [fold] = make_folds(data.labels, data.target, split, 0)
    epochs = np.array(data.recordings[fold.test[0]][0].epochs())
    epochs[:3] *= 20
    data = replace(data, recordings={**data.recordings, fold.test[0]: (store(root / "cache", epochs),)})
    fit_fold(learner, data, fold, context).save(root / "fold")
    stored = [StoredFold(learner, fold, root / "fold", context)]
    return SimpleNamespace(
        data=data,
        folds=[fold],
        split=split,
        learners={"fused": learner},
        context=context,
        stored=lambda model: stored,
        compute=compute,
    )


def run(analysis, study, folder):
    section = analysis.run(study, folder)
    return section, [json.loads(line) for line in (folder / "explanations.jsonl").read_text().splitlines()]


def table(section, name):
    return next(block.data for block in section.blocks if isinstance(block, Table) and block.name == name)


@pytest.fixture(scope="module")
def templated(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("analysis")
    return *run(Explanations(), study, folder), folder


def test_each_test_subject_gets_its_own_probability_and_supporting_evidence(study, templated):
    section, records, _ = templated
    test = study.data.select(study.folds[0].test)
    assert [record["subject"] for record in records] == test.subjects
    assert [record["probability"] for record in records] == pytest.approx(
        study.stored("")[0].model().predict(test).score
    )
    assert {record["source"] for record in records} == {"template"}
    assert records[0]["evidence"]["passed"] == 7
    for record in records:
        items, positive = record["evidence"]["items"], record["probability"] > 0.5
        assert 1 <= len(items) <= 3
        assert all((item["attribution"] > 0) == positive for item in items)
        assert all((item["direction"] == "above") == positive for item in items if "alpha power" in item["biomarker"])
    cards = [block for block in section.blocks if isinstance(block, Card)]
    assert [[heading for heading, _ in card.parts] for card in cards] == [list(PARTS)] * len(test)
    assert table(section, "agreement").spearman.min() > 0.5


def test_links_can_be_held_to_named_biomarkers_that_the_model_does_not_read(study, tmp_path):
    stored, data = study.stored("")[0], study.data
    module = stored.model().module
    index = stored.learner.features.epoch_index(data.signal).set_index("name")
    unread = [name for name in index.index[index.granularity == "global"] if name not in module.learned.names]
    without_electrode = "absolute_power.alpha.central"
    analysis = Explanations(evidence=EvidenceSettings(linked_biomarkers=(without_electrode, *unread), q=0.5))
    analysis.check(data, study.learners, ())
    section, records = run(analysis, study, tmp_path)

    dimensions = len(table(section, "dimensions"))
    assert table(section, "alignment").tests.tolist() == [dimensions * len(unread)]
    assert set(table(section, "pool").biomarker) <= set(index.label[unread])
    assert len(table(section, "biomarkers")) == stored.learner.k
    by_label = {label: name for name, label in index.label.items()}
    cited = [(record["subject"], item) for record in records[1:] for item in record["evidence"]["items"]]
    assert {by_label[item["biomarker"]] in unread for _, item in cited if item["dimension"] is not None} == {True}
    for subject, item in cited:
        name = by_label[item["biomarker"]]
        assert (item["dimension"] is not None) == (name in unread)
        values = stored.learner.features.epoch_values(data.recordings[subject][0], data.signal)
        column = values[:, index.index.get_loc(name)]
        assert column.min() < item["value"] < column.max()
    one = data.select([records[1]["subject"]]).blinded()
    assert json.loads(json.dumps(analysis.explain("fused", stored, one, tmp_path))) == [records[1]]

    with pytest.raises(UserError, match="names alpha, which is no candidate"):
        Explanations(evidence=EvidenceSettings(linked_biomarkers=("alpha",))).check(data, study.learners, ())


def test_nothing_frozen_depends_on_a_test_subject(study, templated, tmp_path):
    data, test = study.data, list(study.folds[0].test)
    other = make_dataset(tmp_path / "cache", n_subjects=26, seed=1, effect=-3)
    labels = data.labels.where(~data.labels.index.isin(test), 1 - data.labels)
    changed = replace(data, labels=labels, recordings={**data.recordings, **other.select(test).recordings})
    run(Explanations(), SimpleNamespace(**vars(study) | {"data": changed}), tmp_path)
    first, second = (Basis.load(next(folder.rglob("frozen/*/*.npz"))) for folder in (templated[2], tmp_path))
    np.testing.assert_equal(vars(first), vars(second))


def test_a_moved_study_explains_a_subject_as_it_did_in_the_test(study, templated, tmp_path):
    _, records, folder = templated
    stored = replace(study.stored("")[0], folder=shutil.copytree(study.stored("")[0].folder, tmp_path / "fold"))
    moved, one = shutil.copytree(folder, tmp_path / "analysis"), study.data.select([records[1]["subject"]]).blinded()
    assert json.loads(json.dumps(Explanations().explain("fused", stored, one, moved))) == [records[1]]
    assert not Explanations(models=("other",)).explain("fused", stored, one, moved)


def test_a_stored_study_reaches_its_language_model_only_with_consent(study, templated, tmp_path):
    def source(narrator):
        one = study.data.select(study.folds[0].test[:1]).blinded()
        return Explanations(narrator=narrator).explain("fused", study.stored("")[0], one, templated[2])[0]["source"]

    with chat_server(follow_schema) as (url, requests):
        served = ServedLanguageModel(url=url, model="m")
        with only_from([f"{url}/other"]):
            assert (source(served), requests) == ("template", [])
            assert source(LocalLanguageModel(model=str(tmp_path))) == "template"
        with only_from([url]):
            assert source(served) == "llm"


def test_drafts_are_scored_apart_and_prompts_name_no_label_id_or_path(study, tmp_path):
    def answer(body):
        return follow_schema(body) if "response_format" in body and len(requests) > 1 else completion("It is MDD.")

    with chat_server(answer) as (url, requests):
        ablations = ("no_alignment", "no_quality_control", "plain_prompt")
        analysis = Explanations(narrator=ServedLanguageModel(url=url, model="m"), ablations=ablations)
        section, records = run(analysis, study, tmp_path)
    assert [record["source"] for record in records] == ["template"] + ["llm"] * 7
    sent = json.dumps([body for _, _, body in requests])
    assert not [word for word in (*study.data.subjects, "patient", "label", tmp_path.parent.name) if word in sent]
    assert any("replaced 1 of" in block.text for block in section.blocks if isinstance(block, Verdict))

    quality, faithful = (
        table(section, n).set_index(["variant", "writer"]) for n in ("text_quality", "text_faithfulness")
    )
    assert quality.fallback_rate["complete", "llm"] == 1 / 8
    assert quality.fallback_rate["guided_prompt", "llm"] == 1
    assert faithful.decision["complete", "llm"] == 87.5
    assert faithful.faithfulness["complete", "template"] == quality.quality["complete", "template"] == 100
    assert faithful.faithfulness["plain_prompt", "llm"] == 0
    assert faithful.biomarker["no_quality_control", "template"] < 100

    shown = table(section, "ablated_texts")
    stored = pd.read_json(tmp_path / "ablations.jsonl", lines=True)
    assert (len(shown), shown.subject.nunique(), len(stored)) == (6, 1, 6 * 8)
    assert len(shown.merge(stored)) == 6
    assert set(stored.text[stored.variant.str.contains("prompt")]) == {"It is MDD."}


def test_the_arms_of_the_prompt_ablation_differ_only_in_the_prompt(study, tmp_path):
    """The server retells in its own words what the prompt holds, and gets the plain prompt's band wrong."""

    def answer(body):
        prompt = body["messages"][0]["content"]
        if "response_format" in body:
            return follow_schema(body)
        markers = [json.loads(facts) for facts in re.findall(r"evidence, marker: (.*)", prompt)]
        told = [f"We saw {m['biomarker']} at {m['value']}, so {m['direction']} what controls show." for m in markers]
        return completion(" ".join(told) or "The recording is of intermediate risk.")

    with chat_server(answer) as (url, requests):
        analysis = Explanations(narrator=ServedLanguageModel(url=url, model="m"), ablations=("plain_prompt",))
        section, _ = run(analysis, study, tmp_path)
    free = [body for _, _, body in requests if "response_format" not in body]
    assert len({json.dumps(body | {"messages": None}) for body in free}) == 1
    assert sum("Sentence forms" in json.dumps(body) for body in free) == 8
    found = table(section, "text_faithfulness").query("writer == 'llm'").set_index("variant")
    assert found.texts.tolist() == [8] * 4
    for measure in ("biomarker", "direction"):
        assert found[measure].drop("complete").to_dict() == {
            "guided_prompt": 100,
            "plain_prompt_with_evidence": 100,
            "plain_prompt": 0,
        }
    assert found.consistency["plain_prompt"] < found.consistency["plain_prompt_with_evidence"] == 100


def test_dimensions_are_ranked_in_the_training_subjects_and_again_in_the_test(study, templated):
    section, _, folder = templated
    ranked, [stable] = table(section, "dimensions"), table(section, "dimension_stability").itertuples()
    assert ranked.importance.is_monotonic_decreasing and sorted(ranked.test_rank) == ranked["rank"].tolist()
    assert stable.spearman == pytest.approx(ranked.importance.corr(ranked.test_importance, method="spearman"))
    assert stable.overlap == (ranked.test_rank[: stable.top] <= stable.top).sum()

    module = (model := study.stored("")[0].model()).module
    model.ready(study.data)
    basis = Basis.load(next(folder.rglob("frozen/*/*.npz")))
    seen = [Observed.of(module, basis, study.data.recordings[s], study.data.signal) for s in study.folds[0].test]
    expected = np.mean([np.abs(each.attributions[each.passed, ranked.dimension[0]]).mean() for each in seen])
    assert (stable.test_subjects, ranked.test_importance[0]) == (8, pytest.approx(expected))


def test_the_ranking_finds_planted_weights_and_their_signs_where_equation_9_is_zero():
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    values = (rng.normal(size=(60, 4)) + labels[:, None]).astype(np.float32)
    head = torch.nn.Linear(4, 2, bias=False)
    head.weight.data = torch.tensor([[0.0] * 4, [1, -5, 0, 2]])
    ranked = ranked_dimensions(values, deep_shap(head, values, values), labels)
    assert ranked.dimension.tolist() == [1, 3, 0, 2]
    assert ranked.higher_value.tolist() == ["lowers", "raises", "raises", "no effect"]
    assert ranked.signed_in_cases[0] == pytest.approx(-5 * (values[labels == 1, 1].mean() - values[:, 1].mean()), 1e-4)

    torch.manual_seed(0)
    attributions = deep_shap(FusionHead(4, 2, widths=(16, 8)), values, values)
    assert np.abs(attributions.mean(axis=0)).max() < 1e-4 * np.abs(attributions).mean()


BASIS = Basis(
    background=np.zeros(0),
    usual_ranges=np.zeros(0),
    controls=np.array([[-1.0], [0.0], [1.0]]).repeat(5, axis=1),
    cases=np.array([4.0, 4.0, -4.0, 4.0, 4.0]),
    links=np.array([[0, 0], [1, 1], [1, 2], [2, 2], [2, 3]]),
)


def observed(probability, values, latent, own, passed=(True,)):
    rows = len(passed)
    names = ["a", "b", "c", "d", "e"]
    return Observed(
        probability,
        np.tile(values, (rows, 1)),
        np.tile([*latent, *own], (rows, 1)),
        np.array(passed),
        names,
        names,
        False,
        len(own),
    )


def test_evidence_against_the_prediction_is_never_support():
    # a's dimension opposes, b's value is a control's, d's own attribution opposes; c is lower in cases.
    seen = observed(0.9, [5.0, 0.0, -5.0, 5.0, 5.0], [-1.0, 2.0, 3.0], [0.1, 0.2, 0.3, -0.4, 0.5])
    found = evidence(seen, BASIS, (0.3, 0.7))
    assert [(i.biomarker, i.direction, i.dimension, i.attribution) for i in found.items] == [
        ("c", "below", 1, 2.0),
        ("e", "above", None, 0.5),
        ("a", "above", None, 0.1),
    ]
    assert (found.opposing, found.strength, found.band) == (1, "strong", "high")

    found = evidence(replace(seen, probability=0.1, attributions=-seen.attributions), BASIS, (0.3, 0.7))
    assert [(i.biomarker, i.direction, i.dimension) for i in found.items] == [("b", "within", 1)]
    assert found.strength == "weak"


def test_without_links_or_clean_epochs_the_text_says_so():
    seen = observed(0.9, [5.0] * 5, [1.0] * 3, [1.0] * 5)
    found = evidence(seen, replace(BASIS, links=BASIS.links[:0]), (0.3, 0.7))
    assert [item.dimension for item in found.items] == [None] * 3
    assert "No link between a latent dimension and a biomarker survived" in template(found)

    found = evidence(observed(0.9, [5.0] * 5, [1.0] * 3, [1.0] * 5, passed=(False, False)), BASIS, (0.3, 0.7))
    assert (found.items, found.passed, found.strength) == ((), 0, "insufficient")


@pytest.mark.slow
def test_deep_shap_equals_the_shap_librarys():
    import shap

    torch.manual_seed(0)
    head = FusionHead(12, 2, widths=(16, 8))
    head(torch.randn(50, 12) * 2 + 1)
    inputs, background = torch.randn(3, 12), torch.randn(9, 12)
    expected = shap.DeepExplainer(head.eval(), background).shap_values(inputs, check_additivity=False)
    found = deep_shap(head, inputs.numpy(), background.numpy())
    np.testing.assert_allclose(found, expected[..., 1] - expected[..., 0], atol=1e-5)


def test_the_sweep_stays_inside_the_development_set(study, tmp_path):
    blind = replace(study.data, recordings={**study.data.recordings, **dict.fromkeys(study.folds[0].test)})
    section = BiomarkerSweep(ks=(4, 96), folds=2).run(SimpleNamespace(**vars(study) | {"data": blind}), tmp_path)
    found = table(section, "sweep").set_index("k")
    assert found.auc.min() > 0.9
    assert found.jaccard[96] == 1
    assert stability(["abc", "abd", "abc"]) == {"jaccard": pytest.approx(2 / 3), "in_every_fold": 2}


def test_settings_that_cannot_work_are_refused(study):
    with pytest.raises(UserError, match="two classes"):
        Explanations().check(replace(study.data, target=Target("age", "regression")), study.learners, ())
    with pytest.raises(UserError, match="has none"):
        Explanations().check(study.data, {"alone": small_fusion(k=0)}, ())
    with pytest.raises(UserError, match="Choose from: fused"):
        Explanations(models=("fussed",)).check(study.data, study.learners, ())
    with pytest.raises(UserError, match="at most 96"):
        BiomarkerSweep(ks=(97,)).check(study.data, study.learners, ())
    with pytest.raises(UserError, match="risk_thresholds"):
        EvidenceSettings(risk_thresholds=(0.6, 0.8))
