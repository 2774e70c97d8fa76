"""A run's page, put together from what each of its analyses has to say."""

from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath

from unprobe.analyses.base import FEWEST_SENTENCES, Outcome
from unprobe.analyses.baselines import BaselineRow, account_of_labels
from unprobe.analyses.catalogue import asked_by
from unprobe.analyses.coverage import account_of_coverage
from unprobe.analyses.rows import WarningRow
from unprobe.corpus.wording import count
from unprobe.models.unseen import MOSTLY_UNKNOWN
from unprobe.report.content import Finding
from unprobe.report.page import Page
from unprobe.report.phrases import layer_list, percent
from unprobe.report.rows import Tables
from unprobe.study.record import Record
from unprobe.study.spec import Study

SYNTHETIC = (
    "This corpus is synthetic: it was generated from a small grammar to show the tool at work. "
    "Its results are no evidence about English."
)
UNCHECKED = (
    "These results are release 1's, which could be wrong without warning: on vectors with dead dimensions, massive "
    "activations or a small scale, and on some architectures. Repeat the run before you publish them."
)


def page_of(record: Record, study: Study, tables: Tables) -> Page:
    outcome = Outcome(study, tables, record.width, record.constant_layers)
    accounts = [*(analysis.account(outcome) for analysis in asked_by(study)), account_of_labels(tables)]
    accounts.append(account_of_coverage(tables, study.where, study.ignore_labels))
    sections = [
        replace(section, tables=[table for table in section.tables if table.rows])
        for account in accounts
        for section in account.sections
    ]
    tasks = dict.fromkeys(row.task for row in tables.rows(BaselineRow))
    method = [
        "Erasers and probes are fitted on train, choices are made on dev, and test is only scored.",
        *(account.method for account in accounts),
        "Texts were given to the model verbatim." if study.model.verbatim else "",
    ]
    return Page(
        title=f"{', '.join(tasks)} in {PurePath(study.model.name).name}",
        subtitle=_subtitle(record),
        alerts=[SYNTHETIC] * record.corpus["synthetic"] + [UNCHECKED] * record.is_of_release_1,
        failures=record.failures,
        findings=_no_verdict(record) or [finding for account in accounts for finding in account.findings],
        rules=[account.rule for account in accounts if account.rule],
        sections=sorted((each for each in sections if each.charts or each.tables), key=lambda each: each.is_supporting),
        warnings=[*_warnings(tables), *record.notes],
        provenance={
            "Method": " ".join(filter(None, method)),
            "Model": f"{study.model.name}, revision {record.model_revision}",
            "Corpus hash": record.corpus_hash,
            "Packages": ", ".join(f"{name} {version}" for name, version in record.packages.items()),
        },
        command=f"unprobe run {record.study_file} --out DIR",
    )


def _subtitle(record: Record) -> str:
    unit = "words" if record.corpus["level"] == "word" else "texts"
    sizes = ", ".join(f"{size['words']:,} {split}" for split, size in record.corpus["splits"].items())
    return f"An unprobe study of the corpus {record.corpus['name']}: {sizes} {unit}."


def _no_verdict(record: Record) -> list[Finding]:
    """What stands in place of every finding, if none can be trusted."""
    if record.unknown_share >= MOSTLY_UNKNOWN:
        evidence = (
            f"It sees {percent(record.unknown_share)} of it as its unknown token, so the figures below reflect little "
            "but positions and lengths. Choose a model whose vocabulary covers this script."
        )
        return [Finding("There is no verdict: the model cannot read this corpus.", evidence)]
    if (sentences := record.corpus["splits"]["test"]["sentences"]) < FEWEST_SENTENCES:
        evidence = f"It has {count(sentences, 'sentence')}, and an interval needs at least {FEWEST_SENTENCES}."
        return [Finding("There is no verdict: the test split is too small.", evidence)]
    return []


def _warnings(tables: Tables) -> list[str]:
    """One sentence for all the layers at which the same thing happened."""
    layers: dict[WarningRow, list[int]] = defaultdict(list)
    for row in tables.rows(WarningRow):
        layers[replace(row, layer=None)] += [] if row.layer is None else [row.layer]
    places = {row: f"{row.subject}, {layer_list(found)}" if found else row.subject for row, found in layers.items()}
    return [f"{row.kind[0].upper()}{row.kind[1:]} ({place}). {row.text}" for row, place in places.items()]
