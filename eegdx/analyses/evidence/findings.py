"""Evidence and explanations, as the report shows them."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import pandas as pd

from eegdx.analyses.evidence.settings import EvidenceSettings, shown_name
from eegdx.analyses.narration.grammar import split_parts, template
from eegdx.analyses.narration.narrator import Narration, Narrator
from eegdx.analyses.narration.prompts import Prompt
from eegdx.analyses.narration.record import Evidence
from eegdx.analyses.narration.scores import FAITHFULNESS, OTHERS, QUALITY, scores
from eegdx.core.findings import Block, Card, Section, Table, Text, Verdict
from eegdx.data.target import Target
from eegdx.learning import Learner

_TABLES = {
    "alignment": "Links between latent dimensions and biomarkers in the training subjects. The paper's Pearson "
    "correlation also counts pairs that share nothing but the diagnosis.",
    "dimensions": "The latent dimensions, ranked by their mean absolute DeepSHAP value in the training subjects. "
    "`higher_value` says what a higher value of the dimension does to the log-odds. The signed columns are its mean "
    "contribution in each class.",
    "dimension_stability": "How far the ranking of the latent dimensions in the test subjects agrees with that in the "
    "training subjects. Both come from the same trained model, so this does not show that a new one would rank alike.",
    "pool": "The links that the texts may cite, by priority. rho is the rank correlation within the classes.",
    "biomarkers": "The model's biomarkers, best first, with their mean absolute DeepSHAP value in log-odds.",
    "agreement": "How far attribution methods agree on the importance of the latent dimensions.",
}
_POOL_COLUMNS = ("model", "fold", "dimension", "biomarker", "rho", "q", "priority")


@dataclass(frozen=True)
class Explained:
    """One text, with the `evidence` that it was written from. Only an ablation makes that differ from `complete`."""

    model: str
    fold: int
    subject: str
    variant: str
    evidence: Evidence
    complete: Evidence
    narration: Narration

    @property
    def varies_prompt(self) -> bool:
        return self.variant in get_args(Prompt)

    def as_compared(self) -> dict[str, Any]:
        """An ablation compares the language model's own drafts, since the template would hide their faults."""
        draft = self.narration.draft
        writer, text = ("llm", draft) if draft is not None or self.varies_prompt else ("template", self.narration.text)
        keys = {"model": self.model, "subject": self.subject, "fold": self.fold, "variant": self.variant}
        return keys | {"writer": writer, "text": text}


def evidence_section(
    settings: EvidenceSettings,
    narrator: Narrator | None,
    learners: Mapping[str, Learner],
    target: Target,
    by_fold: Mapping[str, Mapping[int, Any]],
    explained: Sequence[Explained],
) -> Section:
    names = {model: shown_name(model, learner) for model, learner in learners.items()}
    tables = {name: _gathered(by_fold, name, names) for name in _TABLES}
    texts = [text for text in explained if text.variant == "complete"]
    low, high = settings.risk_thresholds
    blocks: list[Block] = [
        Text(
            f"The condition under study is {target.classes[1]}, and the controls are {target.classes[0]}. A "
            f"probability below {low:g} is the low risk band, and one above {high:g} the high one. The texts say what "
            "a model relied on, which may be a confound. They are research output and no diagnosis."
        ),
        *_missing_links(tables["alignment"]),
        *_fallbacks(texts),
        *(
            Table(name, _TABLES[name], table, columns=_POOL_COLUMNS if name == "pool" else None)
            for name, table in tables.items()
            if len(table)
        ),
        *_score_tables(text_scores(explained, names, narrator is not None)),
        *_ablated_texts(explained, names),
        *(_card(text, names[text.model], target) for text in texts),
    ]
    writer = "by a template"
    if narrator:
        writer = f"by a frozen language model ({'constrained' if narrator.constrained else 'free'} decoding)"
        writer += ", checked claim by claim, and replaced by a template where the check failed"
    methods = (
        "Fusion models were explained by DeepSHAP on a subject-balanced background. Latent dimensions were linked to "
        f"biomarkers by rank correlation within the classes (Benjamini-Hochberg q < {settings.q:g}) in the training "
        f"subjects. Texts were written {writer}."
    )
    return Section("Evidence and explanations", "subjects", blocks, methods)


def text_scores(explained: Sequence[Explained], names: Mapping[str, str], has_narrator: bool) -> pd.DataFrame:
    """Mean scores, in separate rows for the template and for the language model's drafts, accepted or not."""
    rows = []
    for text in explained:
        key = {"model": names[text.model], "variant": text.variant}
        if has_narrator:
            draft = text.narration.draft
            found = {} if draft is None else scores(draft, text.evidence, text.complete)
            # Only the guided prompt shows the wordings that the checker accepts.
            fallback = math.nan if text.variant.startswith("plain") else float(text.narration.source == "template")
            rows.append(key | {"writer": "llm", "texts": draft is not None, "fallback_rate": fallback} | found)
        if not text.varies_prompt:
            found = scores(template(text.evidence), text.evidence, text.complete)
            rows.append(key | {"writer": "template", "texts": True} | found)
    keys, measures = ["model", "variant", "writer"], ["fallback_rate", *QUALITY, *FAITHFULNESS, *OTHERS]
    groups = pd.DataFrame(rows, columns=[*keys, "texts", *measures]).groupby(keys, sort=False)
    table = groups[["texts"]].sum().join(groups[measures].mean()).reset_index()
    return table.assign(quality=table[list(QUALITY)].mean(axis=1), faithfulness=table[list(FAITHFULNESS)].mean(axis=1))


def _gathered(by_fold: Mapping[str, Mapping[int, Any]], name: str, names: Mapping[str, str]) -> pd.DataFrame:
    return pd.DataFrame(
        {"model": names[model], "fold": fold} | row
        for model, folds in by_fold.items()
        for fold, tables in folds.items()
        for row in tables[name]
    )


def _missing_links(alignment: pd.DataFrame) -> Iterator[Text]:
    for model, counts in alignment.groupby("model", sort=False).significant:
        if without := (counts == 0).sum():
            yield Text(
                f"For {model}, no link between a latent dimension and a biomarker survived in {without} of "
                f"{len(counts)} folds. The texts of those folds explain from biomarkers alone."
            )


def _fallbacks(texts: Sequence[Explained]) -> Iterator[Verdict]:
    if failed := [text.narration.problems for text in texts if text.narration.problems]:
        [(commonest, _)] = Counter(problem for problems in failed for problem in problems).most_common(1)
        unanswered = any(text.narration.draft is None for text in texts)
        retry = " The next `fit` asks again." if unanswered else ""
        yield Verdict(
            f"The template replaced {len(failed)} of the language model's {len(texts)} texts. "
            f"The commonest cause: {commonest}.{retry}",
            "warning" if 2 * len(failed) > len(texts) else "neutral",
        )


def _score_tables(table: pd.DataFrame) -> list[Table]:
    keys = ["model", "variant", "writer", "texts"]
    return [
        Table(
            "text_quality",
            "Quality of the texts, from 0 to 100. The rows marked llm are for the language model's own drafts, "
            "including those that the template replaced.",
            table[[*keys, "fallback_rate", "quality", *QUALITY, "coverage", "logic"]],
        ),
        Table(
            "text_faithfulness",
            "Faithfulness to the complete evidence, from 0 to 100. Templates and constrained drafts are right by "
            "construction. `mentions` is the paper's looser measure, which only looks for names and values.",
            table[[*keys, "faithfulness", *FAITHFULNESS, "consistency", "mentions"]],
        ),
    ]


def _ablated_texts(explained: Sequence[Explained], names: Mapping[str, str]) -> Iterator[Table]:
    """For each model, the texts of the subject for whom the ablations changed the most."""
    if all(text.variant == "complete" for text in explained):
        return
    table = pd.DataFrame(text.as_compared() | {"model": names[text.model]} for text in explained)
    examples = table.groupby(["model", "subject"], sort=False).text.nunique().groupby("model", sort=False).idxmax()
    shown = table.merge(pd.DataFrame([*examples], columns=["model", "subject"])).drop(columns="fold")
    caption = "One subject's text under each ablation. A language model's draft stands as written, and may be false."
    yield Table("ablated_texts", caption, shown, rows=len(shown))


def _card(text: Explained, model: str, target: Target) -> Card:
    writer = "language model" if text.narration.source == "llm" else "template"
    title = f"{model}: probability {text.evidence.probability:.3f} of {target.classes[1]} (text by the {writer})"
    return Card(text.subject, title, split_parts(text.narration.text))
