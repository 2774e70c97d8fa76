"""Each token's score, as a table or as a page of shaded texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np
from scipy.special import softmax

from unprobe.applying.texts import Columns
from unprobe.arrays import by_text
from unprobe.execution import Progress
from unprobe.linalg.devices import full_precision
from unprobe.models.encoding.encoder import Encoder, streamed
from unprobe.models.tokens.inputs import Inputs, ScoredText
from unprobe.probes.base import Probe
from unprobe.probes.over_tokens import AttentionProbe
from unprobe.probes.running import RunningScore
from unprobe.storage import atomic_path

SHADES = 8
ATTENDED = 3
"""A token is underlined if it gets this many times an equal share of its text's attention."""


@full_precision()
def token_outputs(
    running: RunningScore, encoder: Encoder, inputs: Inputs, layer: int, progress: Progress
) -> np.ndarray:
    """An array for each text. The states are reduced to those as they come, so that only one block is ever held."""
    positions, outputs = [], []
    for block in streamed(encoder, inputs, [layer], progress):
        positions.append(block.positions)
        outputs.append(running.outputs(block.vectors[0]))
    return by_text(np.concatenate(outputs)[np.argsort(np.concatenate(positions))], inputs.row_counts)


def token_columns(
    probe: Probe, running: RunningScore, outputs: Sequence[np.ndarray], tokens: Sequence[object]
) -> Columns:
    """A row for each token. `outputs` has an array for each text, and `tokens` runs through them all."""
    lengths, read = list(map(len, outputs)), [own for own in outputs if len(own)]

    def joined(parts: list[np.ndarray]) -> list[object]:
        return [value for part in parts for value in part.tolist()]

    columns: Columns = {
        "row": np.repeat(np.arange(len(lengths)), lengths).tolist(),
        "position": joined(list(map(np.arange, lengths))),
        "token": list(tokens),
        "score": joined(list(map(running.score, read))),
        "running_score": joined([running.score(running.so_far(own)) for own in read]),
    }
    return columns | (
        {"weight": joined([softmax(own[:, -1]) for own in read])} if isinstance(probe, AttentionProbe) else {}
    )


@dataclass(frozen=True)
class TokenScores:
    """What `apply` gives with `tokens`. `marks` has, for each text, the columns that a threshold adds."""

    probe: Probe
    running: RunningScore
    texts: list[ScoredText]
    outputs: list[np.ndarray]
    marks: Columns

    @property
    def columns(self) -> Columns:
        tokens = [text.tokens[at] for text in self.texts for at in text.positions]
        columns = token_columns(self.probe, self.running, self.outputs, tokens)
        return columns | {name: [cells[row] for row in columns["row"]] for name, cells in self.marks.items()}

    def write_page(self, out: Path, title: str) -> None:
        scores, is_positive = list(map(self.running.score, self.outputs)), self.running.is_positive
        every = np.concatenate(scores)
        middle = 0.0 if is_positive is not None else float(np.median(every))
        reach = float(np.quantile(np.abs(every - middle), 0.99)) or 1.0
        has_attention = isinstance(self.probe, AttentionProbe)

        def shown(row: int) -> dict[str, object]:
            text, outputs = self.texts[row], self.outputs[row]
            shades = np.rint(SHADES * ((scores[row] - middle) / reach).clip(-1, 1)).astype(int)
            weights = softmax(outputs[:, -1])
            is_attended = has_attention & (weights >= min(ATTENDED / len(weights), 0.5))
            marks = dict(
                zip(text.positions.tolist(), zip(scores[row], shades, weights, is_attended, strict=True), strict=True)
            )
            tokens = [(token, marks.get(at)) for at, token in enumerate(text.tokens)]
            score = self.running.score(self.running.so_far(outputs)[-1])
            return {"row": row, "score": score, "tokens": tokens} | {name: own[row] for name, own in self.marks.items()}

        template = jinja2.Environment(autoescape=True).from_string(
            files(__package__).joinpath("tokens.html").read_text("utf-8")
        )
        page = template.generate(
            title=title,
            texts=map(shown, range(len(self.texts))),
            count=len(self.texts),
            alarm=self.probe.alarm_ if self.marks else None,
            flagged=sum(self.marks.get("flagged", [])),
            middle=middle,
            reach=reach,
            shades=SHADES,
            has_attention=has_attention,
            positive=None if is_positive is None else " or ".join(map(str, self.probe.classes_[is_positive])),
        )
        with atomic_path(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            file.writelines(page)
