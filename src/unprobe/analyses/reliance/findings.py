"""The report's sentences on amnesic probing."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from unprobe.analyses.reliance.rows import AmnesicRow, AmnesicTagRow, BehaviourRow
from unprobe.analyses.reliance.verdicts import NOT_BEYOND_PLACEBOS, RELIES
from unprobe.corpus.wording import count, name_some
from unprobe.measure.conditions import Erasure
from unprobe.measure.in_model.decoding import NOT_DECODABLE
from unprobe.measure.names import ALL, MODES, TASK_PREFIX
from unprobe.measure.verdicts import FEWEST_SENTENCES, Reason, is_reason, no_verdict
from unprobe.metrics.estimate import Interval
from unprobe.models.spec import HEADS, NEURONS, RESIDUAL
from unprobe.report.content import Finding
from unprobe.report.context import Context, as_published
from unprobe.report.phrases import EVERY_LAYER, interval, layer_list, layer_name, number, percent

_MODE_TITLES = {TASK_PREFIX + name: mode.title for name, mode in MODES.items()}
_PLACES = {
    "first": "the first token or word",
    "last": "the last token or word",
    "prompt": "the words before the difference",
    "generated": "the words from the difference on",
    "differing": "the word that differs",
    "previous": "the word before the difference",
}


def nats(loss: Interval | None, unit: str = "") -> str:
    return interval(loss, digits=2, scale=1, unit=unit)


def _plain_nats(loss: float | None, digits: int = 2) -> str:
    return number(loss, digits=digits, scale=1)


def _digits_to_show(loss: Interval) -> int:
    """To ablate one unit can add so little that two digits would show only zeros."""
    return next((digits for digits in (2, 3) if loss.high - loss.low >= 2 * 10**-digits), 4)


def finding(context: Context, sweep: list[AmnesicRow], tags: list[AmnesicTagRow]) -> Finding:
    """Of one erasure in one mode, from its rows for every layer and every tag."""
    alone = [row for row in sweep if row.is_of_one_layer]
    relied_on = [row for row in alone if row.verdict == RELIES]
    shown = max(relied_on or alone, key=lambda row: row.added_loss.value)
    most = f"the most loss {'of those layers ' if relied_on else ''}" if len(relied_on or alone) > 1 else "loss "
    evidence = f"Over {shown.sentences} test sentences, {shown.title} adds "
    evidence += f"{most}at layer {shown.layer}: {_losses(shown)} "
    evidence += f"Restoring the gold tag undoes {nats(shown.loss_undone)}."
    of_units = units_in_words(shown) + _by_class([row for row in tags if row.layer == shown.layer and row.verdict])
    evidence += _without_copies(shown) + of_units
    if shown.placebos:
        evidence += f" The edit changes {percent(shown.state_change)} of the states' variance, a placebo's "
        evidence += f"{percent(shown.placebo_state_change)} and a random one {percent(shown.random_state_change)}."
    for row in (row for row in sweep if not row.is_of_one_layer):
        evidence += f" {scrubbing_title(row)} adds {_losses(row)}"
        evidence += f" Its verdict is: {row.verdict}."
    digits = _digits_to_show(shown.added_loss)
    added = as_published(shown.added_loss, count(shown.sentences, "sentence"), digits=digits, scale=1, unit=" nats")
    against = f"{_plain_nats(shown.random_added_loss.value, digits)} for {random_control(shown.erasure)}"
    if shown.placebos:
        against = f"{_plain_nats(shown.least_placebo_loss, digits)} to {_plain_nats(shown.most_placebo_loss, digits)}"
        against += f" for {shown.placebos} placebo concepts"
    stated = partial(context.claim, measured=f"erasure at layer {shown.layer} adds {added} of loss", against=against)
    summary = _without_copies(shown) if shown.without_copies.differs_from(shown.added_loss) else ""
    claim = claim_on(f"{_MODE_TITLES[shown.task]} prediction", alone, stated)
    return Finding(claim, evidence, (summary + of_units).strip()).of(shown)


def units_in_words(row: AmnesicRow | BehaviourRow) -> str:
    """To follow another sentence."""
    if not row.units:
        return ""
    # A unit that is nearly always off can rank first, and to ablate it then shows little.
    change = f"{100 * (row.state_change or 0):.2g}%"
    noun = row.site if row.site in (HEADS, NEURONS) else "dimensions"
    return (
        f" The {noun} ablated there ({name_some(row.units.split(', '), 8)}) change by {change} of the site's variance."
    )


def random_control(erasure: Erasure) -> str:
    return "random units" if erasure.method.ablates else "random directions"


def _by_class(rows: list[AmnesicTagRow]) -> str:
    losses = "; ".join(f"{row.tag} {_plain_nats(row.added_loss)} ({row.verdict})" for row in rows)
    return f" The loss added by class: {losses}." if rows else ""


def _without_copies(row: AmnesicRow) -> str:
    return row.without_copies.sentence("the added loss", digits=2, scale=1)


def eraser_of(erasure: Erasure) -> str:
    """Its title without the concept that it erases."""
    second = f" {erasure.method.second.joiner} {erasure.given}" if erasure.method.second else ""
    title = erasure.method.title
    return (title.lower() if erasure.method.ablates else title) + second


def _losses(row: AmnesicRow) -> str:
    text, random = f"{nats(row.added_loss, ' nats')}, against ", _plain_nats(row.random_added_loss.value)
    if row.placebos:
        text += f"{_plain_nats(row.least_placebo_loss)} to {_plain_nats(row.most_placebo_loss)} "
        text += f"for {row.placebos} placebos and "
    excess = f" Beyond the placebos, that is {nats(row.loss_beyond_placebos)}." if row.loss_beyond_placebos else ""
    return f"{text}{random} for {random_control(row.erasure)}.{excess}"


def scrubbing_title(row: AmnesicRow | BehaviourRow) -> str:
    if row.layer != EVERY_LAYER:
        return "Scrubbing after each norm"
    return f"Scrubbing the {'residual stream' if row.site in (None, RESIDUAL) else row.site} at all these layers"


def scrubbing_key(rows: Sequence[AmnesicRow | BehaviourRow]) -> str:
    """To follow the caption of a table that has such rows."""
    titles = {layer_name(row.layer): scrubbing_title(row).lower() for row in rows if not row.is_of_one_layer}
    return "".join(f" Layer “{name}” is {title}." for name, title in titles.items())


def at_positions(positions: str | None) -> str:
    return "" if positions in (None, ALL) else f" in {_PLACES.get(positions or ALL, f'the positions {positions}')}"


def claim_on(prediction: str, rows: Sequence[AmnesicRow | BehaviourRow], stated: Callable[[str], str]) -> str:
    """From one sweep's rows for single layers. `prediction` is what was scored, and `stated` adds the figure."""
    first, layers = rows[0], defaultdict(list)
    for row in rows:
        layers[row.verdict].append(row.layer)
    concept = first.erasure.erased
    if first.erasure.method.spares_second:
        concept = f"what {concept} adds beyond {first.erasure.given}"
    concept += at_positions(first.positions)
    if first.sentences < FEWEST_SENTENCES:
        return no_verdict(f"on {first.title} and {prediction}", Reason.TOO_FEW_SENTENCES)
    eraser, undecoded = eraser_of(first.erasure), layers.pop(NOT_DECODABLE, None)
    if RELIES in layers:
        claim = stated(f"The model relies on {concept} for {prediction} at {layer_list(layers[RELIES])}, by {eraser}")
        if NOT_BEYOND_PLACEBOS in layers:
            claim += f" At {layer_list(layers[NOT_BEYOND_PLACEBOS])}, it is not clearly beyond the placebos."
    elif judged := [layer for verdict, own in layers.items() if not is_reason(verdict) for layer in own]:
        controls = "placebos do" if NOT_BEYOND_PLACEBOS in layers else f"{random_control(first.erasure)} do"
        claim = f"Erasing {concept} by {eraser} does not clearly hurt {prediction} more than {controls}, "
        claim = stated(f"{claim}at {layer_list(sorted(judged))}")
    elif undecoded:
        claim = stated(f"Erasing {concept} by {eraser} does not show that the model relies on it for {prediction}")
    else:
        return no_verdict(f"on {first.title} and {prediction}", first.verdict)
    if undecoded:
        claim += f" At {layer_list(undecoded)} it hurts, but the concept is not clearly decodable from what it removes."
    for verdict in (verdict for verdict in layers if is_reason(verdict)):
        claim += " " + no_verdict(f"at {layer_list(layers[verdict])}", verdict)
    return claim
