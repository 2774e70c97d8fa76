"""Showing a study's corpora to its model and to the references."""

import warnings
from concurrent.futures import Executor
from dataclasses import replace

from unprobe.activations.stored import unknown_share
from unprobe.analyses.base import Workspace
from unprobe.analyses.sources import MODEL, UNTRAINED
from unprobe.errors import NoteWarning, UnprobeError, concerning
from unprobe.execution import Progress, in_stage
from unprobe.linalg.rows import is_constant
from unprobe.study.preparation import Prepared


def cache_needed(prepared: Prepared, workspace: Workspace) -> int:
    """The most bytes that one model adds to the cache."""
    corpora = [prepared.subject.corpus, *prepared.other_corpora.values()] if prepared.layers else []
    own = sum(prepared.subject.encoder.disk_needed(corpus, prepared.layers) for corpus in corpora)
    references = prepared.references
    return own + (references.cache_needed(workspace.labels, prepared.other_corpora) if references else 0)


def encoded(
    prepared: Prepared, workspace: Workspace, executor: Executor | None, progress: Progress
) -> tuple[Workspace, list[str]]:
    """The workspace with its vectors, and notes. A model or vectors from which nothing true could come are refused."""
    # Workers make the same checks, and this process may have no room for the model.
    unseen = [analysis.check(has_model=executor is None) for analysis in prepared.analyses]
    notes, share = [note for each in unseen for note in each.notes], max(each.unknown_share for each in unseen)
    if not (layers := prepared.layers):
        return replace(workspace, unknown_share=share), notes
    encoder, wanted, other_sets = prepared.subject.encoder, prepared.references, {}
    with warnings.catch_warnings():
        # The report gives these.
        warnings.simplefilter("ignore", NoteWarning)
        own = encoder.encode(prepared.subject.corpus, layers, executor=executor, progress=progress)
        if (constant := [layer for layer in layers if is_constant(own[layer, "train"])]) == layers:
            raise UnprobeError(
                f"Every training vector is the same at layer {', '.join(map(str, constant))}, so there is nothing to "
                f"probe. With {prepared.study.model.pooling} pooling, does the model see anything that differs?"
            )
        for name, corpus in prepared.other_corpora.items():
            with concerning(name):
                found = encoder.encode(corpus, layers, executor=executor, progress=in_stage(progress, name))
            other_sets[name, MODEL] = found
            notes += [f"{name}: {note}" for note in found.notes if note not in own.notes]
        references, untrained, missing = (
            wanted.encode(workspace.labels, prepared.other_corpora, executor, progress) if wanted else ({}, {}, [])
        )
    workspace = replace(
        workspace,
        activations={MODEL: own, **references},
        other_sets=other_sets | {(name, UNTRAINED): found for name, found in untrained.items()},
        unknown_share=max(share, unknown_share(own)),
        constant_layers=constant,
    )
    return workspace, [*own.notes, *notes, *missing]
