"""What becomes of the results that a folder already holds: which are carried on, and which are replaced."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from unprobe.study.folder import EarlierRun
from unprobe.study.preparation import Prepared, prepare
from unprobe.study.spec import AmnesicSpec, Study

_SHARED_MODEL_SETTINGS = ("dtype", "verbatim")


def with_earlier_work(prepared: Prepared, earlier: EarlierRun | None) -> Prepared:
    """The study with the earlier one's probing and amnesic concepts added, if the corpus and the model are the same."""
    if earlier is None or next(_other_inputs(prepared, earlier), None):
        return prepared
    new, old = prepared.study, earlier.study
    amnesic, old_amnesic = _with_own_tasks(new), _with_own_tasks(old)
    if amnesic and old_amnesic:
        lists = ("concepts", "tasks")
        if amnesic.model_dump(exclude=set(lists)) == old_amnesic.model_dump(exclude=set(lists)):
            joined = {key: [*getattr(old_amnesic, key), *getattr(amnesic, key)] for key in lists}
            amnesic = amnesic.model_copy(update={key: list(dict.fromkeys(names)) for key, names in joined.items()})
    study = new
    if old.probing and not new.probing:
        model = old.model.model_copy(update={"name": new.model.name, "revision": new.model.revision})
        study = old.model_copy(update={"corpus": new.corpus, "model": model})
    study = study.model_copy(update={"amnesic": amnesic or old_amnesic})
    if study.amnesic and not study.probing:
        study.tasks = study.amnesic.tasks
    if study.amnesic is None:
        return prepared
    return replace(prepare(study, prepared.machine), notes=prepared.notes)


def _with_own_tasks(study: Study) -> AmnesicSpec | None:
    return study.amnesic and study.amnesic.model_copy(update={"tasks": study.amnesic.tasks or study.tasks})


def replaced_results(prepared: Prepared, earlier: EarlierRun | None) -> list[str]:
    """Phrases for the earlier results that this study will not give again."""
    if earlier is None or not earlier.has_results:
        return []
    if others := list(_other_inputs(prepared, earlier)):
        return [f"all the results with {' and '.join(others)}"]
    new, old = prepared.study, earlier.study
    lost = []
    if old.probing and not new.probing:
        lost.append("the probing results")
    elif old.probing:
        changes = [*_lost(old, new, "tasks", "layers", "erasers", "seeds"), *_changed(old, new, "recipe", "C")]
        changes += _changed(old.model, new.model, "pooling", "storage", "bos")
        lost += [f"the probing results with {change}" for change in changes]
    old_amnesic, amnesic = _with_own_tasks(old), _with_own_tasks(new)
    if old_amnesic and not amnesic:
        lost.append(f"the amnesic results for {', '.join(old_amnesic.concepts)}")
    elif old_amnesic and amnesic:
        changes = [*_lost(old_amnesic, amnesic, "concepts", "tasks", "erasers", "layers", "seeds", "modes")]
        changes += _changed(old_amnesic, amnesic, "max_sentences", "recovery", "recovery_sentences", "scrub")
        lost += [f"the amnesic results with {change}" for change in changes]
    return lost


def _other_inputs(prepared: Prepared, earlier: EarlierRun) -> Iterator[str]:
    if earlier.model_revision != prepared.encoder.revision:
        revision = earlier.model_revision.removeprefix("sha256:")[:8]
        yield f"the model {Path(earlier.study.model.name).name} (revision {revision})"
    if earlier.corpus_hash != prepared.corpus.fingerprint:
        yield f"the corpus {earlier.corpus_name} as it was read then"
    yield from _changed(earlier.study.model, prepared.study.model, *_SHARED_MODEL_SETTINGS)


def _lost(old: BaseModel, new: BaseModel, *keys: str) -> Iterator[str]:
    for key in keys:
        if gone := [str(value) for value in getattr(old, key) or [] if value not in (getattr(new, key) or [])]:
            yield f"the {key.removesuffix('s') if len(gone) == 1 else key} {', '.join(gone)}"


def _changed(old: BaseModel, new: BaseModel, *keys: str) -> Iterator[str]:
    for key in keys:
        if (value := getattr(old, key)) != getattr(new, key):
            yield f"the default {key}" if value is None else f"{key} = {value}"
