"""The parts of the Methods paragraph that every study has: the data, the folds and the intervals."""

from unprobe.corpus.names import SKIP
from unprobe.corpus.relations import rows_of
from unprobe.metrics.estimate import RESAMPLES
from unprobe.report.context import Context
from unprobe.report.phrases import layer_list
from unprobe.study.record import Record
from unprobe.study.spec import Study

SHORT_REVISION = 12


def subject(context: Context, record: Record, study: Study) -> str:
    """Of one model."""
    sections = (study.amnesic, study.steering, study.fairness, study if study.probing else None)
    layers = {layer for part in sections if part for layer in part.layers or []}
    where = f" at {layer_list(layers)}" if layers else ""
    if study.activations:
        return f"We study precomputed activations{where}."
    revision = record.model_revision[:SHORT_REVISION]
    return f"We study the {context.site} of {study.subject_name} (revision {revision}){where}."


def data(context: Context, record: Record, study: Study) -> str:
    only = f" Only those with {study.conditions} count." if study.conditions else ""
    # The corpus counts its roots too, which are no arcs.
    counted = rows_of("word" if context.row_kind == "arc" else context.row_kind)
    if study.positive and study.probing and not study.negatives:
        counted += " besides those held out for the threshold"
    if study.cross_validates:
        times = f", repeated {study.repeats} times" if (study.repeats or 1) > 1 else ""
        return f"{record.corpus['words']:,} {counted}, in {study.folds}-fold cross-validation{times}.{only}"
    sizes = ", ".join(f"{size['words']:,} {split}" for split, size in record.corpus["splits"].items())
    return f"{sizes} {counted}.{only}"


def fitting(record: Record, study: Study) -> str:
    if not (study.probing or study.amnesic or study.fairness):
        return ""
    fitted = "Erasers and probes" if study.erasing or study.amnesic or study.fairness else "Probes"
    if not study.cross_validates:
        return f"{fitted} are fitted on train, choices are made on dev, and test is only scored."
    text = (
        f"The folds are stratified, with seed {study.split_seed}, and are made of {_clusters(record, study)}. "
        f"{fitted} are fitted on all folds but the one that is scored, and every choice is made on dev sets within "
        "those training folds. Figures pool all folds."
    )
    if study.probing and len(study.layers or []) > 1:
        text += " The headline figure scores each fold at the layer that it chose itself."
    return text + (" Edits inside the model keep to a single split." if study.amnesic or study.steering else "")


def _clusters(record: Record, study: Study) -> str:
    column = study.corpus.split_by if study.corpus.split_by != SKIP else None
    rows = "sentences" if record.corpus["level"] == "word" else "rows" if study.activations else "texts"
    if record.corpus.get("row_kind") == "pair" and not column:
        rows = "pairs" if study.corpus.split_by == SKIP else "groups of pairs that share a text"
    if study.cross_validates:
        clusters = f"the values of {column}" if column else rows
    else:
        clusters = f"the values of {column} in test" if column else f"test {rows}"
    if study.corpus.group_copies and study.corpus.split_by != SKIP:
        clusters += ", with copies kept together"
    return clusters


def resampled(record: Record, study: Study) -> str:
    """What the bootstrap draws."""
    clusters = _clusters(record, study)
    return f"the pairs, or {clusters} where those are scored" if study.amnesic and study.amnesic.pairs else clusters


def intervals(record: Record, study: Study) -> str:
    text = (
        f"Intervals are 95% percentile intervals from {RESAMPLES:,} bootstrap resamples [@efron1979bootstrap] of "
        f"{resampled(record, study)}. All figures share the resamples, so their differences are paired."
    )
    if study.cross_validates:
        return (
            f"{text} Because the folds share their training rows [@bates2024crossvalidation], each resample has only "
            "half the size, which widens the intervals."
        )
    return f"{text} The intervals do not cover the choice of training data."
