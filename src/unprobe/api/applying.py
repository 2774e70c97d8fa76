"""The verb that scores new texts or arrays with a probe."""

import os
import warnings
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from unprobe.activations.array_files import SUFFIXES
from unprobe.activations.cache import activations_root
from unprobe.activations.given import ArraySource, GivenArrays
from unprobe.api.options import ApplyOptions, Data, Names, PathLike
from unprobe.api.progress import progress_bars
from unprobe.applying.labels import label_columns, layer_of
from unprobe.applying.scoring import (
    OUTSIDE,
    PREDICTION,
    alarm_columns,
    answer_columns,
    answers_from,
    answers_on,
    encoder_of,
    links_of,
    origin_of,
    require_room,
    rows_of,
    vectors_of,
)
from unprobe.applying.texts import Columns, read_texts, rows_as_read
from unprobe.applying.tokens import TokenScores, token_outputs
from unprobe.applying.writing import check_out, is_page, write_rows
from unprobe.corpus.corpus import is_chat, real_rows
from unprobe.corpus.label_tables import read_labelled_rows
from unprobe.corpus.options import Options
from unprobe.corpus.table import with_numbers
from unprobe.corpus.whole import as_test_set
from unprobe.corpus.wording import count
from unprobe.errors import NoteWarning, UnprobeError
from unprobe.execution import Progress
from unprobe.keywords import into_groups
from unprobe.loading import load
from unprobe.measure.predictions import with_typed_labels
from unprobe.models.encoding.encoder import inputs_of, lengths_of, source_of
from unprobe.models.loading.stacks import is_decoder
from unprobe.models.spec import Machine
from unprobe.models.tokens.inputs import POOLED, EachToken
from unprobe.overwriting import make_way_for
from unprobe.probes.base import Probe
from unprobe.probes.running import RunningScore, why_not_running
from unprobe.probes.structural import StructuralProbe
from unprobe.study import verbs
from unprobe.study.record import inputs_behind
from unprobe.study.run import Run, label_tasks, open_run


def apply(
    probe: PathLike | Run | Probe,
    texts: Data = None,
    *,
    activations: ArraySource | None = None,
    out: PathLike | None = None,
    model: str | None = None,
    task: str | None = None,
    layer: int | None = None,
    kind: str | None = None,
    tokens: bool = False,
    positive: Names | None = None,
    force: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ApplyOptions],
) -> pd.DataFrame:
    """Score new texts or arrays. It returns their rows, with `prediction` and a `probability_CLASS` for each class.

    A probe with a threshold adds `log_odds`, `flagged` and `outside_lengths`. A run of several labels a row gives
    a probability for each label.

    Args:
        probe: A probe or its file, or a run or its folder.
        texts: A path, a data frame, records, or a list of strings. With `activations`, a table to pass through.
        activations: Arrays to score in place of the texts, as in `probe`.
        out: A .csv, .tsv or .jsonl file to write as well. `force` replaces one that exists, unless it is an input.
        model: Where the probe's model is now, or which one of a run's several.
        task, layer, kind: Which of a run's probes. By default, the linear one at the best layer.
        tokens: Give a row for each token instead, with its `score`. An `out` that ends in .html shows those.
        positive: The class that tokens are scored for. By default that of the threshold, or the second of two.

    Example:
        >>> unprobe.apply(run, ["A fine film.", "A dull one."])
    """
    chosen = into_groups({"machine": verbs.APPLY_MACHINE, "reading": verbs.APPLY_READING}, options)
    machine, reading = Machine.parse(chosen["machine"], "The options"), Options.parse(chosen["reading"], "The options")
    out = None if out is None else Path(out).expanduser()
    if out:
        make_way(out, probe, [texts, activations], force)
    probes, model = chosen_probes(probe, model, task, layer, kind)

    def note(text: str) -> None:
        warnings.warn(text, NoteWarning, stacklevel=4)

    with progress_bars(progress) as bars:
        scored = score(
            probes, texts, activations, model=model, machine=machine, reading=reading, note=note, progress=bars,
            tokens=tokens or is_page(out), positive=positive,
        )  # fmt: skip
    if out:
        write(out, scored, probes)
    if isinstance(scored, TokenScores):
        return pd.DataFrame(scored.columns)
    columns = scored
    frame = pd.DataFrame({name: list(map(with_numbers, cells)) for name, cells in columns.items()})
    if len(probes) == 1 and (origin := probes[0].origin_):
        frame = with_typed_labels(frame, [PREDICTION, origin.task])
    is_row_for_row = isinstance(texts, pd.DataFrame) and len(texts) == len(frame)
    return frame.set_axis(texts.index) if is_row_for_row else frame


def write(out: Path, scored: Columns | TokenScores, probes: list[Probe]) -> None:
    if isinstance(scored, TokenScores) and is_page(out):
        scored.write_page(out, f"Tokens scored by {described(probes)}")
    else:
        columns = scored.columns if isinstance(scored, TokenScores) else scored
        write_rows(out, list(columns), zip(*columns.values(), strict=True))


def described(probes: list[Probe]) -> str:
    if len(probes) > 1:
        return f"the {probes[0].title}s of {len(probes)} labels"
    probe, origin = probes[0], probes[0].origin_
    where = f" for {origin.task} at layer {origin.layer} of {Path(origin.model).name}" if origin else ""
    return f"the {probe.title}{where}"


def make_way(out: Path, probe: PathLike | Run | Probe, inputs: list[object], force: bool) -> None:
    check_out(out)
    paths = [Path(each).expanduser() for each in inputs if isinstance(each, str | os.PathLike)]
    if not isinstance(probe, Probe):
        paths += inputs_behind(probe.folder if isinstance(probe, Run) else Path(probe).expanduser(), out)
    make_way_for(out, paths, force)


def chosen_probes(
    source: PathLike | Run | Probe, model: str | None, task: str | None, layer: int | None, kind: str | None
) -> tuple[list[Probe], str | None]:
    """One, or one for each of a column's labels. With where their model is now, if that was said."""
    if isinstance(source, Run) or (not isinstance(source, Probe) and Path(source).expanduser().is_dir()):
        run = source if isinstance(source, Run) else open_run(Path(source))
        at: int | Literal["best"] = "best" if layer is None else layer
        # Among several, `model` chooses one, which is then looked for where the run found it.
        among, elsewhere = (model, None) if len(run.models) > 1 else (None, model)
        tasks: Sequence[str | None] = label_tasks(run, task) or [task]
        return [run.probe(each, at, kind=kind or "linear", model=among) for each in tasks], elsewhere
    if (task, layer, kind) != (None, None, None):
        raise UnprobeError(f"--task, --layer and --kind choose among a run's probes, and {source} is not a run folder.")
    if not isinstance(found := source if isinstance(source, Probe) else load(Path(source).expanduser()), Probe):
        raise UnprobeError(f"{source} is an eraser, and not a probe.")
    return [found], model


def score(
    probes: list[Probe],
    texts: Data,
    activations: ArraySource | None,
    *,
    model: str | None,
    machine: Machine,
    reading: Options,
    note: Callable[[str], None],
    progress: Progress,
    tokens: bool,
    positive: Names | None,
) -> Columns | TokenScores:
    probe = probes[0]
    if len(probes) > 1 and (tokens or probe.reads_tokens):
        raise UnprobeError("Tokens are scored for one label at a time. Name it with --task.")
    if positive is not None and not tokens:
        raise UnprobeError("--positive is the class that tokens are scored for, and needs --tokens.")
    texts = Path(texts).expanduser() if isinstance(texts, str | os.PathLike) else texts
    if activations is None and isinstance(texts, Path) and _holds_arrays(texts):
        texts, activations = None, texts
    if activations is not None:
        if tokens:
            raise UnprobeError("--tokens needs texts, and arrays have one vector a row.")
        return _score_arrays(probes, texts, activations, machine, reading)
    if texts is None:
        raise UnprobeError("Give texts or activations to score.")
    origin = origin_of(probe, "In Python, give it the vectors of Encoder.embed, or give --activations.")
    corpus = read_texts(texts, reading, origin)
    for text in corpus.notes:
        note(text)
    if origin.chat and not is_chat(corpus):
        note("The probe was fitted on conversations, so each text is taken as a user's turn.")
    columns = {} if tokens else rows_as_read(corpus)
    require_room(probe, columns, corpus.name)
    encoder = encoder_of(origin, model, machine)
    each_token: EachToken = probe.reads_tokens or POOLED
    if tokens and (why := why_not_running(type(probe), origin, is_decoder(source_of(encoder).config()))):
        raise UnprobeError(f"The probe gives no score for each token: {why}.")
    lengths = None
    if (alarm := probe.alarm_) and alarm.longest:
        lengths = lengths_of(encoder, corpus, each_token)
        if outside := int(alarm.is_outside(lengths).sum()):
            note(
                f"The threshold was set on texts of {alarm.shortest:,} to {alarm.longest:,} tokens, and is not "
                f"certified for the {count(outside, 'row')} outside those lengths. The column {OUTSIDE} marks them."
            )
    if not (tokens or probe.reads_tokens):
        rows, layers = len(corpus.sentence_ids("test")), sorted(set(map(layer_of, probes)))
        by_layer = vectors_of(encoder, corpus, layers, progress)
        vectors = (block for _, block in by_layer)
        if isinstance(probe, StructuralProbe):
            return columns | {PREDICTION: links_of(probe, corpus, vectors).tolist()}
        if len(probes) > 1:
            columns = label_columns(probes, columns, rows, by_layer)
        else:
            columns |= answer_columns(probe, answers_on(probe, rows, vectors), lengths)
        is_real = np.broadcast_to(real_rows(corpus), rows)
        return {name: list(compress(cells, is_real)) for name, cells in columns.items()}
    running, inputs = RunningScore(probe, positive), inputs_of(encoder, corpus, each_token)
    outputs = list(token_outputs(running, encoder, inputs, origin.layer, progress))
    if not tokens:
        return columns | answer_columns(probe, answers_from(running, outputs), lengths)
    marks = alarm_columns(probe, answers_from(RunningScore(probe), outputs), lengths) if alarm else {}
    return TokenScores(probe, running, list(inputs.scored_texts()), outputs, marks)


def _holds_arrays(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or (path.is_dir() and any(path.glob("*.npy")))


def _score_arrays(probes: list[Probe], table: Data, source: ArraySource, machine: Machine, reading: Options) -> Columns:
    scratch = activations_root(machine.cache)
    if table is None:
        arrays = GivenArrays.open(source, None, scratch)
        name, columns = arrays.name, {"row": list(range(arrays.rows))}
    else:
        name, whole = read_labelled_rows(table, reading)
        arrays, columns = GivenArrays.open(source, whole.rows, scratch), rows_as_read(as_test_set(name, whole, reading))
        if arrays.encoded:
            raise UnprobeError("What Encoder.encode gives is not in its table's order. Use Encoder.embed.")
    require_room(probe := probes[0], columns, name)
    if len(probes) > 1:
        one_a_layer = {layer_of(each): each for each in probes}
        blocks = ((layer, block) for layer, each in one_a_layer.items() for block in rows_of(arrays, each))
        return label_columns(probes, columns, arrays.rows, blocks)
    return columns | answer_columns(probe, answers_on(probe, arrays.rows, rows_of(arrays, probe)), lengths=None)
