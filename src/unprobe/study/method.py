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
    sections = (study.amnesic, study.steering, study.fairness)
    layers = {layer for part in (*sections, study if study.probing else None) if part for layer in part.layers or []}
    where = f" at {layer_list(layers)}" if layers else ""
    if study.activations:
        return f"We study precomputed activations{where}."
    revision = record.model_revision[:SHORT_REVISION]
    return f"We study the {context.site} of {study.subject_name} (revision {revision}){where}."


def data(context: Context, record: Record, study: Study) -> str:
    only = f" Only those with {study.conditions} count." if study.conditions else ""
    if study.cross_validates:
        times = f", repeated {study.repeats} times" if (study.repeats or 1) > 1 else ""
        return f"{context.rows(record.corpus['words'])}, in {study.folds}-fold cross-validation{times}.{only}"
    sizes = ", ".join(f"{size['words']:,} {split}" for split, size in record.corpus["splits"].items())
    return f"{sizes} {rows_of(context.row_kind)}.{only}"


def fitting(study: Study) -> str:
    fitted = "Erasers and probes" if study.erasing or study.amnesic or study.fairness else "Probes"
    if not study.cross_validates:
        return f"{fitted} are fitted on train, choices are made on dev, and test is only scored."
    text = (
        f"{fitted} are fitted in each fold, on the other folds. Every choice, such as that of the layer or of the "
        "penalty, is made within those, which stand in for dev. Figures are over all folds, and that of the best "
        "layer has each fold at its own best."
    )
    return text + (" Edits inside the model keep to a single split." if study.amnesic or study.steering else "")


def resampled(record: Record, study: Study) -> str:
    """What the bootstrap draws."""
    column = study.corpus.split_by if study.corpus.split_by != SKIP else None
    rows = "rows" if study.activations and record.corpus["level"] != "word" else "sentences"
    if study.cross_validates:
        clusters = f"the values of {column}" if column else rows
    else:
        clusters = f"the values of {column} in test" if column else f"test {rows}"
    if study.corpus.group_copies and study.corpus.split_by != SKIP:
        clusters += ", with copies kept together"
    return f"the pairs, or {clusters} where those are scored" if study.amnesic and study.amnesic.pairs else clusters


def intervals(record: Record, study: Study) -> str:
    text = (
        f"Intervals are 95% percentile intervals from {RESAMPLES:,} bootstrap resamples [@efron1979bootstrap] of "
        f"{resampled(record, study)}. All figures share the resamples, so their differences are paired."
    )
    if study.cross_validates:
        return f"{text} They are widened because the folds share their training rows [@bates2024crossvalidation]."
    return f"{text} They do not cover the choice of training data."
