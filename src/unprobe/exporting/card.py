"""The model card of an export."""

import json
import textwrap
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

from unprobe.analyses.probing.verdicts import R2
from unprobe.edits.projection import Projection
from unprobe.exporting.concept import Concept
from unprobe.exporting.probing import Probed
from unprobe.models.export.kind import SAMPLE_TEXTS, Export
from unprobe.report.phrases import number, percent

FORMAT_VERSION = 1
RECORD_FILE = "unprobe.json"
LIMITS = """\
- The erasure is linear only. A non-linear probe, such as an MLP, can often still decode the concept.
- Any guarantee is for the data that the eraser was fitted on, and for the concept as it was labelled there.
  A probe that is fitted on other rows finds what the eraser's own rows were too few to show.
- Whatever goes together with the concept is partly erased with it.
- It does not make a model fair. Where groups differ in their base rates, erasure can widen or reverse a gap.
- The base model's licence and limits still apply."""
MOST_ADDED_LOSS = 0.5
"""Nats a token. Erasing a small concept at one layer costs a tenth of this or less."""
NOT_PROBED = "It was not probed, as its rows were not at hand, so nothing here shows that the concept is gone."


@dataclass(frozen=True)
class Check:
    """A probe at one place, in the base model and in the export."""

    place: str
    is_promised: bool
    is_conditional: bool
    before: Probed
    after: Probed

    def _figure(self, value: float | None) -> str:
        return number(value, digits=2, scale=1) if self.after.measure == R2 else percent(value)

    @property
    def _baseline(self) -> str:
        if self.is_conditional:
            return "a probe that is given only the second concept"
        return "the training mean" if self.after.measure == R2 else "the majority class"

    @property
    def sentence(self) -> str:
        before, after = self.before, self.after
        if after.reads is None or after.score is None or before.score is None:
            return (
                f"At {self.place}, the test rows are too few, or have one label, to show whether the concept is gone."
            )
        score, low, high = map(self._figure, (after.score.value, after.score.low, after.score.high))
        text = f"At {self.place}, a linear probe that is fitted on train gets {'R² ' * (after.measure == R2)}{score} "
        text += f"({low} to {high}) on {after.rows:,} test rows, "
        text += f"against {self._figure(after.baseline)} for {self._baseline}. "
        text += f"In the base model it gets {self._figure(before.score.value)}."
        return text + (" The concept is still decodable there." if after.reads else "")

    @property
    def fresh_sentence(self) -> str:
        if self.after.fresh_score is None:
            return ""
        after, before = (self._figure(each.fresh_score) for each in (self.after, self.before))
        return f" Fitted on half of the test rows, it gets {after} on the others, and {before} in the base model."


@dataclass(frozen=True)
class Exported:
    """`damage` is a decoder's loss before and after."""

    export: Export
    projection: Projection
    concept: Concept | None
    is_refitted: bool
    difference: float
    largest_output: float
    checks: list[Check]
    damage: tuple[float, float] | None

    @property
    def findings(self) -> list[str]:
        """What was measured, in words."""
        found = []
        if self.is_refitted and self.concept:
            places = " and ".join(check.place for check in self.checks if check.is_promised)
            found.append(f"The eraser was fitted again at {places}, on the {self.concept.train_rows:,} rows of train.")
        found += [check.sentence + check.fresh_sentence for check in self.checks] or [NOT_PROBED]
        if self.damage:
            before, after = self.damage
            texts = "test texts" if self.checks else f"{len(SAMPLE_TEXTS)} sample texts"
            is_damaged = after - before > MOST_ADDED_LOSS
            found.append(
                f"On {texts}, its loss goes from {before:.2f} to {after:.2f} nats a token."
                + (" The eraser damages the model: test it." if is_damaged else "")
            )
        return found


def _title(checks: list[Check]) -> str:
    if not any(check.is_promised and check.after.reads is False for check in checks):
        return "A model with an eraser built in"
    if any(check.after.reads for check in checks):
        return "A model with a concept erased at one place, and still decodable after it"
    return "A model with a concept erased"


def write_card(folder: Path, done: Exported) -> None:
    """Users' labels and names go only into JSON, which Markdown shows as code."""
    export, projection, difference = done.export, done.projection, done.difference
    files = export.source.files
    base = files.name if files.commit else Path(files.name).name
    origin, concept, (library, loader) = projection.origin, done.concept, export.loader
    erased = {
        "concept": concept.name if concept else origin and origin.task,
        "classes_erased": projection.labels,
        "second_concept": concept.given if concept else origin and origin.given,
        "corpus": concept and concept.corpus.name,
        "method": projection.method,
        "directions_removed": projection.rank,
        "dimensions": projection.dim,
        "base_model": base,
        "base_revision": export.source.revision,
    }
    record = {
        "format_version": FORMAT_VERSION,
        "unprobe": version("unprobe"),
        **erased,
        "fitted_on": origin and asdict(origin) | {"model": base},
        "largest_difference": difference,
        "refitted": done.is_refitted,
        "probes": list(map(asdict, done.checks)),
        "loss": done.damage,
    }
    described = json.dumps({name: value for name, value in erased.items() if value}, indent=1)
    tags = [f"library_name: {library.replace('_', '-')}", "tags: [concept-erasure, unprobe]"]
    tags += [f"base_model: {json.dumps(base)}"] if files.commit else []
    load = f"{loader}.from_pretrained" if library == "transformers" else loader
    paragraphs = [
        "\n".join(["---", *tags, "---"]),
        f"# {_title(done.checks)}",
        f"This is {export.title}. {export.effect}",
        f'```python\nfrom {library} import {loader}\n\nmodel = {load}("PATH/TO/THIS/FOLDER")\n```',
        "## The eraser",
        textwrap.indent(described, "    "),
        "## Checks",
        *done.findings,
        f"On {len(SAMPLE_TEXTS)} sample texts in float32, its outputs differ by at most {difference:.1e} from those of "
        f"the base model with the eraser applied by hooks. The largest output is {done.largest_output:.3g}. A lower "
        "precision rounds a little of the concept back in.",
        *export.cautions,
        "## Limits",
        LIMITS,
    ]
    (folder / "README.md").write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")
    (folder / RECORD_FILE).write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
