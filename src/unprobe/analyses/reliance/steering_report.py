"""Steering's rows, and what the report says and shows of them."""

from dataclasses import dataclass
from functools import partial

from matplotlib.figure import Figure

from unprobe.analyses.reliance.spec import SteeringSettings
from unprobe.analyses.reliance.verdicts import NOT_BEYOND_PLACEBOS
from unprobe.corpus.wording import count
from unprobe.measure.verdicts import NO_COPIES, WithoutCopies, no_verdict
from unprobe.metrics.estimate import Interval
from unprobe.report.content import Chart, Finding, ReportPart, Section, Table
from unprobe.report.context import Context, as_published
from unprobe.report.drawing import MAIN, PLACEBO, by_layer, pairs_of_panels, shared_legend
from unprobe.report.phrases import decimal, joined, number
from unprobe.report.rows import Row, Tables

STEERS, REVERSES = "steers", "reverses"
RULE = (
    "A direction steers when it makes the test subwords of its class likelier than the others, or with a negative "
    "strength less likely, by more than placebo directions of the same length do, both for that class and each for "
    "its own. The intervals hold over all the strengths and layers at once."
)
ALONG_MEANS = "The vector is the difference between the class's mean state in train and the others', times a strength."
ALONG_PROBE = (
    "The direction is the saved probe's, and a strength counts standard deviations of the states along it. The probe "
    "may have seen the sentences that are scored, so the placebos' directions are fitted on those too."
)


@dataclass(frozen=True)
class SteeringRow(Row):
    """Steering at one layer and strength, in nats a subword token.

    The two ends of a column that starts with `placebo_` are the least and the most of the placebos.

    Attributes:
        effect: The log probability that the class `toward` gains, less what the other classes gain.
        added_loss: The cost over all subword tokens, labelled or not.
        placebo_effect, placebo_own_effect: The effect of the placebos' directions on the same class, and of each on its
            own class.
    """

    table = "steering"
    layer: int
    concept: str
    toward: str
    strength: float
    sentences: int
    effect: Interval
    added_loss: Interval
    verdict: str
    placebo_effect: Interval | None
    placebo_added_loss: Interval | None
    effect_beyond_placebos: Interval | None
    placebo_own_effect: Interval | None = None
    effect_beyond_placebo_own: Interval | None = None
    without_copies: WithoutCopies = NO_COPIES


@dataclass(frozen=True)
class GenerationRow(Row):
    """One sample of steered text."""

    table = "generations"
    layer: int
    strength: float
    prompt: str
    text: str


def report_part(tables: Tables, context: Context, settings: SteeringSettings) -> ReportPart:
    rows = tables.rows(SteeringRow)
    sweeps = [[row for row in rows if row.layer == layer] for layer in dict.fromkeys(row.layer for row in rows)]
    sweep = Table.of(
        "steering",
        "The effect of each strength, and its cost, in nats a subword.",
        rows,
        {
            "Layer": lambda row: row.layer,
            "Strength": lambda row: f"{row.strength:g}",
            "Effect": lambda row: decimal(row.effect),
            "Beyond placebos": lambda row: decimal(row.effect_beyond_placebos),
            "Beyond placebos on their own classes": lambda row: decimal(row.effect_beyond_placebo_own),
            "Added loss": lambda row: decimal(row.added_loss),
            "Verdict": lambda row: row.verdict,
        },
    )
    samples = Table.of(
        "generations",
        "What the model writes at each strength, by greedy decoding. These are examples, and no evidence.",
        sorted(tables.rows(GenerationRow), key=lambda row: (row.layer, row.prompt, row.strength)),
        {
            "Layer": lambda row: row.layer,
            "Prompt": lambda row: row.prompt,
            "Strength": lambda row: f"{row.strength:g}",
            "Text": lambda row: row.text,
        },
    )
    caption = "The effect beside its cost, with 95% intervals."
    charts = [Chart("steering", caption, lambda: _draw(sweeps), ["steering"])] if rows else []
    return ReportPart(
        [_finding(context, each, bool(settings.probe)) for each in sweeps],
        [Section("Steering", charts, [sweep, samples])],
        RULE if rows else "",
        _method(sweeps[0], settings) if rows else "",
    )


def _method(sweep: list[SteeringRow], settings: SteeringSettings) -> str:
    row = sweep[0]
    return (
        f"Steering adds a vector to the hidden states at one layer, at the strengths {_strengths(sweep)}. "
        f"{ALONG_PROBE if settings.probe else ALONG_MEANS} The effect is the log probability that the subword tokens "
        f"labelled {row.concept} = {row.toward} gain, less what the other labelled tokens gain, over "
        f"{count(row.sentences, 'test sentence')}. The controls are vectors of the same length for "
        f"{settings.placebos} placebo concepts."
    )


def _finding(context: Context, sweep: list[SteeringRow], is_of_probe: bool) -> Finding:
    steering, reversing = ([row for row in sweep if row.verdict == verdict] for verdict in (STEERS, REVERSES))
    shown = min(steering or sweep, key=lambda row: (row.strength < 0, row.added_loss.value))
    positive = [row for row in steering or sweep if row.strength > 0]
    direction = "the probe's direction for" if is_of_probe else "the direction of"
    subject = f"At layer {shown.layer}, {direction} {shown.concept} = {shown.toward}"
    effect = as_published(shown.effect, count(shown.sentences, "sentence"), digits=3, scale=1, unit=" nats")
    placebos = shown.placebo_effect
    against = f"{decimal(placebos.low)} to {decimal(placebos.high)} for placebo concepts" if placebos else ""
    stated = partial(context.claim, measured=f"the effect of strength {shown.strength:g} is {effect}", against=against)
    if steering:
        claim = stated(f"{subject} steers the model, at the strength{'s' * (len(steering) > 1)} {_strengths(steering)}")
    elif reversing or shown.verdict == NOT_BEYOND_PLACEBOS:
        claim = stated(f"{subject} does not clearly steer the model more than placebos do")
    else:
        claim = no_verdict(f"on steering by {shown.concept} at layer {shown.layer}", shown.verdict)
    claim += f" At {_strengths(reversing)}, it works the other way." if reversing else ""
    evidence = f"Over {shown.sentences} test sentences, strength {shown.strength:g} moves the log probability of that "
    evidence += f"class's subwords by {decimal(shown.effect)} nats beside the others'"
    if placebos := shown.placebo_effect:
        evidence += f", against {number(placebos.low, 3, 1)} to {number(placebos.high, 3, 1)} for placebos"
    if placebos := shown.placebo_own_effect:
        evidence += f", which move their own classes by {number(placebos.low, 3, 1)} to {number(placebos.high, 3, 1)}"
    summary = f"That strength adds {decimal(shown.added_loss)} nats of loss"
    summary += f", the least of the positive ones{' that steer' if steering else ''}." if len(positive) > 1 else "."
    if excess := shown.effect_beyond_placebos:
        summary += f" The margin over the placebos is {decimal(excess)}, allowing for their spread and every strength."
        if beyond_own := shown.effect_beyond_placebo_own:
            summary += f" That over each placebo's effect on its own class is {decimal(beyond_own)}."
        is_close = not steering and shown.effect.low * shown.effect.high > 0
        summary += " More --placebos, or fewer strengths, would narrow that." if is_close else ""
    without_copies = shown.without_copies.sentence("the effect", digits=3, scale=1)
    summary += without_copies if shown.without_copies.differs_from(shown.effect) else ""
    return Finding(claim, f"{evidence}. It adds {decimal(shown.added_loss)} nats of loss.{without_copies}", summary).of(
        shown
    )


def _strengths(rows: list[SteeringRow]) -> str:
    return joined([f"{row.strength:g}" for row in rows])


def _draw(sweeps: list[list[SteeringRow]]) -> Figure:
    figure, grid = pairs_of_panels(len(sweeps), 2.9)
    for sweep, pair in zip(sweeps, grid, strict=True):
        for axes, name, title in zip(pair, ("effect", "added_loss"), ("Effect", "Added loss"), strict=True):
            for column, label, style in (
                (name, "The concept", MAIN),
                (f"placebo_{name}", "Placebos, least to most", PLACEBO),
            ):
                found = {0.0: Interval(0, 0, 0)} | {row.strength: getattr(row, column) for row in sweep}
                by_layer(axes, {at: found[at] for at in sorted(found) if found[at]}, label, style, scale=1)
            axes.set(
                title=f"{title}, layer {sweep[0].layer}",
                xlabel=f"Strength toward {sweep[0].toward}",
                ylabel="Nats a subword",
            )
    return shared_legend(figure)
