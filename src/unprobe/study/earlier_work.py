"""What becomes of the results that a folder already holds: which are carried on, and which are replaced."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from unprobe.analyses.base import changed_values
from unprobe.analyses.catalogue import ANALYSES, asked_by
from unprobe.analyses.spec import FOLD_KEYS
from unprobe.options import IN_MEMORY
from unprobe.selection.spec import Selection
from unprobe.storage import digest, file_checksum
from unprobe.study.preparation import Prepared, prepare, reads_vectors
from unprobe.study.record import Record, earlier_record
from unprobe.study.spec import Study, data_paths


def with_earlier_work(prepared: Prepared, folder: Path) -> Prepared:
    """The study with whatever each analysis keeps of the folder's, if the corpus and the models are the same."""
    if (earlier := earlier_record(folder)) is None or len(earlier.by_model) != len(prepared.by_model):
        return prepared
    if any(any(_other_inputs(model, record, folder)) for record, model in _successors(prepared, earlier)):
        return prepared
    old, new = earlier.study(folder), prepared.whole_study
    kept = {key: value for analysis in ANALYSES for key, value in analysis.carried_on(old, new).items()}
    if not reads_vectors(new):
        kept |= old.model_dump(include=set(FOLD_KEYS))
    if (study := new.model_copy(update=kept)) == new:
        return prepared
    return replace(prepare(study, prepared.subject.machine, prepared.given), notes=prepared.notes)


def replaced_results(prepared: Prepared, folder: Path) -> list[str]:
    """Phrases for the folder's results that this study will not give again."""
    if (earlier := earlier_record(folder)) is None or not (folder / "results.json").exists():
        return []
    now = data_hashes(prepared)
    phrases = [
        f"the scores on {name} as it was" for name, old in earlier.data_hashes.items() if now.get(name, old) != old
    ]
    for record, model in _successors(prepared, earlier):
        if others := list(_other_inputs(model, record, folder)):
            phrases.append(f"all the results that were made with {' and '.join(others)}")
        else:
            old = record.study(folder)
            phrases += [phrase for analysis in asked_by(old) for phrase in analysis.replaced(old, model.study)]
    return list(dict.fromkeys(phrases))


def data_hashes(prepared: Prepared) -> dict[str, str]:
    """Of what it scores besides its corpus, and of the user's own baselines."""
    study, subject = prepared.study, prepared.subject
    pairs = (study.amnesic and study.amnesic.pairs) or []
    paths = {f"the pairs {Path(path).name}": path for path in pairs} | dict(study.eval or {})
    hashes = {
        name: digest(list(map(file_checksum, _files_at(Path(path).expanduser())))) for name, path in paths.items()
    }
    for name, other in subject.other_sets.items():
        if paths[name] == IN_MEMORY:
            hashes[name] = other.corpus.fingerprint
        if other.arrays:
            hashes[f"the activations of {name}"] = other.arrays.revision
    if study.negatives and (negatives := subject.negatives):
        hashes["the negatives"] = negatives.arrays.revision if negatives.arrays else negatives.corpus.fingerprint
    return hashes | {f"the baseline {name}": arrays.revision for name, arrays in subject.given_baselines.items()}


def input_checksums(study: Study) -> list[str]:
    return [
        file_checksum(file)
        for path in data_paths(study, with_arrays=False)
        for file in _files_at(Path(path).expanduser())
    ]


def _files_at(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, [path, *path.rglob("*")]))


def _successors(prepared: Prepared, earlier: Record) -> list[tuple[Record, Prepared]]:
    """Each earlier model's record, with this study's of the same model or, if it has none, its first."""
    by_revision = {model.subject.model.revision: model for model in prepared.by_model.values()}
    return [(record, by_revision.get(record.model_revision, prepared)) for record in earlier.by_model.values()]


def _other_inputs(prepared: Prepared, earlier: Record, folder: Path) -> Iterator[str]:
    model = (old := earlier.study(folder)).model
    if earlier.model_revision != prepared.subject.model.revision:
        revision = earlier.model_revision.rpartition(":")[2][:8]
        what = "other activations" if old.activations else f"the model {Path(model.name).name}"
        yield f"{what} (revision {revision})"
    if earlier.corpus_hash != prepared.subject.corpus.fingerprint:
        yield f"the corpus {earlier.corpus['name']} as it was read then"
    yield from changed_values(model, prepared.study.model, "site", "dtype", "verbatim")
    yield from changed_values(old, prepared.study, *Selection.model_fields)
    yield from changed_values(old.corpus, prepared.study.corpus, "split_by", "group_copies")
    if reads_vectors(old) and reads_vectors(prepared.study):
        yield from changed_values(old, prepared.study, *FOLD_KEYS)
