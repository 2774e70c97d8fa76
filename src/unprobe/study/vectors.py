"""The activations of a study's corpora: its model's or the user's own, and the baselines'."""

import warnings
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

from unprobe.activations.cache import activations_root
from unprobe.activations.given import GivenArrays
from unprobe.activations.stored import Activations
from unprobe.corpus import Corpus
from unprobe.corpus.wording import size_in_words
from unprobe.errors import NoteWarning, UnprobeError, concerning
from unprobe.execution import Progress, in_stage
from unprobe.linalg.rows import is_constant
from unprobe.measure import baselines
from unprobe.measure.cells import TEST
from unprobe.measure.names import LINEAR
from unprobe.measure.negatives import follows_generation
from unprobe.measure.sources import MODEL
from unprobe.measure.workspace import Workspace
from unprobe.models.encoding.encoder import Encoder
from unprobe.models.spec import NEURONS
from unprobe.models.tokens.inputs import POOLED
from unprobe.study.preparation import Prepared


def _sets(prepared: Prepared) -> dict[str, tuple[Corpus, Encoder | GivenArrays]]:
    """Each with what gives its activations."""
    subject = prepared.subject
    others = {name: (other.corpus, other.arrays or subject.model) for name, other in subject.scored_sets.items()}
    return {TEST: (subject.corpus, subject.model), **others}


def cache_needed(prepared: Prepared) -> int:
    """The most bytes that one model adds to the cache."""
    if not (layers := prepared.layers):
        return 0
    subject, seed = prepared.subject, prepared.study.seeds[0]
    needed = sum(model.disk_needed(corpus, layers) for corpus, model in _sets(prepared).values())
    needed += baselines.cache_needed(subject, layers, seed) + _for_tokens(prepared)
    return needed + (baselines.cache_needed(subject, layers, seed, tokens=True) if prepared.reads_tokens else 0)


def _for_tokens(prepared: Prepared) -> int:
    """What the states of the model's own tokens add."""
    subject, layers = prepared.subject, prepared.layers
    if prepared.reads_tokens:
        return sum(subject.encoder.disk_needed(corpus, layers, tokens=True) for corpus, _ in _sets(prepared).values())
    if subject.negatives and follows_generation(subject, LINEAR):
        return subject.encoder.disk_needed(subject.negatives.corpus, layers, tokens=POOLED) // len(layers)
    return 0


def disk_notes(prepared: Prepared) -> list[str]:
    """To be said before tokens or neurons are encoded, as they take many times the room of pooled states."""
    models = prepared.by_model.values()
    if prepared.reads_tokens:
        what, is_new = "Keeping the state of every token", any(map(_for_tokens, models))
    elif prepared.study.model.site == NEURONS and prepared.layers:
        what = "Encoding the neurons"
        is_new = any(each.subject.model.disk_needed(each.subject.corpus, each.layers) for each in models)
    else:
        return []
    if not is_new:
        return []
    return [
        f"{what} takes up to {size_in_words(sum(map(cache_needed, models)))} in the cache. Fewer --layers take less."
    ]


def encoded(
    prepared: Prepared, workspace: Workspace, executor: Executor | None, progress: Progress
) -> tuple[Workspace, list[str]]:
    """The workspace with its vectors, and notes. A model or vectors from which nothing true could come are refused."""
    # Workers make the same checks, and this process may have no room for the model.
    checked = [analysis.check(has_model=executor is None) for analysis in prepared.analyses]
    notes, share = [note for each in checked for note in each.notes], max(each.unknown_share for each in checked)
    if not (layers := prepared.layers):
        return replace(workspace, unknown_share=share), notes
    study, sets = prepared.study, _sets(prepared)

    def activations_of(name: str, progress: Progress) -> Activations:
        corpus, model = sets[name]
        if isinstance(model, GivenArrays):
            return model.stored(corpus, layers, activations_root(prepared.subject.machine.cache))
        return model.encode(corpus, layers, executor=executor, progress=progress)

    with warnings.catch_warnings():
        # The report gives these.
        warnings.simplefilter("ignore", NoteWarning)
        # Tokens come first, since their means then need no pass through the model.
        tokens: dict[tuple[str, str], Activations] = {}
        for name, (corpus, _) in sets.items() if prepared.reads_tokens else ():
            stage = progress if name == TEST else in_stage(progress, name)
            encode = prepared.subject.encoder.encode
            tokens[MODEL, name] = encode(corpus, layers, tokens=True, executor=executor, progress=stage)
        found = {(MODEL, TEST): (own := activations_of(TEST, progress))}
        if (constant := [layer for layer in layers if is_constant(own[layer, "train"])]) == layers and not tokens:
            advice = f" With {study.model.pooling} pooling, does the model see anything that differs?"
            raise UnprobeError(
                f"Every training vector is the same at layer {', '.join(map(str, constant))}, so there is nothing to "
                f"probe.{'' if study.activations else advice}"
            )
        for name in prepared.subject.scored_sets:
            with concerning(name):
                found[MODEL, name] = activations_of(name, in_stage(progress, name))
            notes += [f"{name}: {note}" for note in found[MODEL, name].notes if note not in own.notes]
        of_baselines = partial(
            baselines.baseline_activations, workspace, study.tasks or [], layers, study.seeds[0], executor, progress
        )
        beside_tokens, missing = of_baselines(tokens=True) if tokens else ({}, [])
        beside, also_missing = of_baselines()
    share = max(share, own.unknown_share)
    workspace = replace(workspace, activations=found | beside, unknown_share=share, constant_layers=constant)
    return replace(workspace, tokens=tokens | beside_tokens), [*own.notes, *notes, *(also_missing or missing)]
