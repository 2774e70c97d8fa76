"""What every kind of probe shares: being trained by a study, and being saved."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import TypeAdapter
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError
from unprobe.linalg.rows import Matrix
from unprobe.metrics.predictions import Predictions, Task
from unprobe.probes.alarm import Alarm, certified_threshold, log_odds
from unprobe.probes.inputs import VectorEstimator, single_column
from unprobe.probes.layer import Layer, View
from unprobe.saved import Origin, Saved


@dataclass(frozen=True)
class Tuning:
    """A study's say in how probes are trained. A kind takes what applies to it.

    Attributes:
        grid: The values of C to choose from. With none, C is searched for.
        by_loss: Whether the choice goes by the loss alone, for a figure in nats, which accuracy is too coarse to tune.
        top_k, unit_width: For a sparse probe, the numbers of units to choose from, and the columns of each.
        positive: For a max probe, the class that it looks for.
    """

    solver: str
    grid: tuple[float, ...] | None
    seed: int = 0
    by_loss: bool = False
    top_k: tuple[int, ...] = ()
    unit_width: int = 1
    positive: str | None = None


@dataclass(frozen=True)
class DevScore:
    """How a probe did on the rows by which it is chosen. For numbers, there is only `loss`, the mean squared error.

    Attributes:
        clear: The accuracy that is two standard errors above the majority class's.
    """

    accuracy: float = math.nan
    loss: float = math.nan
    clear: float = math.nan

    @classmethod
    def of(cls, predictions: Predictions, y: np.ndarray, y_train: np.ndarray, repeats: int = 1) -> Self:
        if predictions.numbers is not None:
            return cls(loss=float(np.square(predictions.numbers - y).mean()))
        assert predictions.losses is not None
        majority = float(np.mean(y == np.bincount(y_train).argmax()))
        clear = majority + 2 * math.sqrt(majority * (1 - majority) * repeats / len(y))
        known = predictions.losses[~np.isnan(predictions.losses)]
        return cls(float(np.mean(predictions.classes == y)), float(known.mean()) if len(known) else math.inf, clear)

    @property
    def merit(self) -> tuple[float, float]:
        """Probes are ranked by accuracy or, where that is not clear of the majority class, by loss."""
        return 0 if math.isnan(self.accuracy) else max(self.accuracy, self.clear), -self.loss


@dataclass(frozen=True)
class ProbeResult:
    """How one probe did in one fold.

    Attributes:
        at_edge: Whether its `C` is the largest that was tried.
        steps: For a structural probe, the length of training that dev chose.
    """

    test: Predictions
    dev: DevScore
    converged: bool
    C: float | None = None
    at_edge: bool = False
    top_k: int | None = None
    steps: int | None = None


@dataclass(frozen=True)
class Trained:
    probe: "Probe"
    result: ProbeResult


class Probe(VectorEstimator):
    """A predictor of labels from vectors, with its state in attributes that end in `_`.

    Attributes:
        kind: Its name in a study and in a saved file.
        title: What a sentence calls it.
        reads_numbers: Whether it is for numeric tasks, and not for classes.
        reads_tokens: Whether it takes the state of each of a text's tokens, and not one vector.
        reads_trees: Whether it gives a sentence's tree, and not a label for each row.
        stops_on_dev: Whether it needs rows that it is not fitted on, to know when to stop.
        origin_: For a probe that a study fitted, the `Origin` of its vectors. Otherwise None.
        alarm_: Its certified threshold, if one was set.
    """

    kind: ClassVar[str]
    title: ClassVar[str]
    reads_numbers: ClassVar[bool] = False
    reads_tokens: ClassVar[bool] = False
    reads_trees: ClassVar[bool] = False
    stops_on_dev: ClassVar[bool] = False
    origin_: Origin | None = None
    alarm_: Alarm | None = None

    @classmethod
    def train(cls, layer: Layer, task: Task, tuning: Tuning) -> Trained:
        """Fit it for a study."""
        raise NotImplementedError

    def save(self, path: str | Path) -> None:
        """Write the fitted probe, its classes and its `origin_` to a safetensors file, which `unprobe.load` opens."""
        check_is_fitted(self)
        state = {name: value for name, value in vars(self).items() if name.endswith("_")}
        origin, classes = state.pop("origin_", None), state.pop("classes_", np.empty(0))
        alarm = state.pop("alarm_", None)
        arrays = {name: state.pop(name) for name, value in list(state.items()) if _is_numeric_array(value)}
        # JSON would turn a dict's keys, which may be classes, into strings.
        settings = {
            name: [*value.items()] if isinstance(value, dict) else value for name, value in self.get_params().items()
        }
        metadata = {"classes": classes, "classes_dtype": classes.dtype.str, "settings": settings}
        metadata |= {"state": state, "origin": origin and origin.as_stored()}
        metadata |= {"alarm": asdict(alarm)} if alarm else {}
        texts = {name: json.dumps(value, default=lambda array: array.tolist()) for name, value in metadata.items()}
        Saved(self.kind, arrays, texts).write(path)

    @classmethod
    def from_saved(cls, saved: Saved) -> Self:
        """The probe in an opened file. Users call `unprobe.load`."""
        classes, dtype, settings, state, origin = (
            json.loads(saved.metadata[name]) for name in ("classes", "classes_dtype", "settings", "state", "origin")
        )
        probe = cls(**{name: dict(value) if isinstance(value, list) else value for name, value in settings.items()})
        lists = {name: np.array(value, dtype=object) for name, value in state.items() if isinstance(value, list)}
        probe.__dict__.update(state | lists | dict(saved.arrays))
        if classes:
            probe.classes_ = np.array(classes, dtype=dtype)
        if origin:
            probe.origin_ = Origin.parse(origin)
        if "alarm" in saved.metadata:
            probe.alarm_ = TypeAdapter(Alarm).validate_json(saved.metadata["alarm"])
        return probe

    def _vectors(self, X: Any, reset: bool, least_rows: int = 1) -> Any:
        if reset:
            self._forget_study()
        return super()._vectors(X, reset, least_rows)

    def _forget_study(self) -> None:
        """Fitted again, it no longer reads what the study's did, and no earlier threshold holds."""
        self.__dict__.pop("origin_", None)
        self.__dict__.pop("alarm_", None)

    def _predictions(self, X: Matrix, y: np.ndarray) -> Predictions:
        raise NotImplementedError

    def _result(self, view: View, task: Task) -> ProbeResult:
        dev, test = (self._predictions(*view.labelled(target)) for target in (task.dev, task.test))
        return ProbeResult(test, DevScore.of(dev, task.dev.y, task.train.y), getattr(self, "converged_", True))


def predictions_of(probe: Probe, X: Matrix, y: np.ndarray) -> Predictions:
    """What a study stores of a probe on some rows. `y` has positions among its classes, or numbers."""
    return probe._predictions(X, y)


class Classifier(ClassifierMixin, Probe):
    """A probe for classes. A kind needs only `fit` and `predict_proba`."""

    @classmethod
    def train(cls, layer: Layer, task: Task, tuning: Tuning) -> Trained:
        """Fit with the default settings. A kind that has something to choose on dev overrides this."""
        X, y = layer.original.labelled(task.train)
        probe = cls().fit(X, y)
        probe.n_features_in_ = X.shape[1]
        result = probe._result(layer.original, task)
        probe.classes_ = np.array(task.trained_classes, dtype=object)
        return Trained(probe, result)

    def log_odds(self, X: Any, positive: Any = None) -> np.ndarray:
        """Of a class, or of a list of them, shape (rows,). By default, those of `alarm_`, or the second of two."""
        return log_odds(self._log_probabilities(X), self.is_positive(positive))

    def set_threshold(self, negatives: Any, *, positive: Any, fpr: float, groups: Any = None) -> Self:
        """Set `alarm_`, so that with 95% confidence `flag` fires on at most `fpr` of traffic like the negatives.

        Args:
            negatives: As X, for rows that are not positive, and that took no part in fitting or choosing the probe.
            groups: A value for each of them, the same for those that are not independent.
        """
        scores, classes = self.log_odds(negatives, positive), self.classes_[self.is_positive(positive)].tolist()
        groups = np.arange(len(scores)) if groups is None else single_column(groups, len(scores), "groups")
        threshold = certified_threshold(scores, groups, fpr)
        self.alarm_ = Alarm(tuple(classes), float(fpr), threshold, negatives=len(set(groups.tolist())))
        return self

    def flag(self, X: Any) -> np.ndarray:
        """Whether each row's `log_odds` are above the threshold."""
        if self.alarm_ is None:
            raise UnprobeError("The probe has no threshold. Give a study --positive and --fpr, or call set_threshold.")
        return self.log_odds(X) > self.alarm_.threshold

    def is_positive(self, positive: Any) -> np.ndarray:
        """Whether each class is among the `positive` of `log_odds`. A study's classes are text, so 1 is "1"."""
        check_is_fitted(self)
        names = list(map(str, self.classes_))
        if positive is None and self.alarm_ is None and len(names) == 2:
            return np.arange(2) == self._usual_positive
        if positive is None:
            positive = self.alarm_.positive if self.alarm_ else ()
        wanted = set(map(str, positive if isinstance(positive, list | tuple | set) else [positive]))
        if not set() < wanted < set(names):
            raise UnprobeError(f"Give as positive some, and not all, of the classes {name_some(names, 20)}.")
        return np.isin(names, list(wanted))

    @property
    def _usual_positive(self) -> int:
        return 1

    def _log_probabilities(self, X: Matrix) -> np.ndarray:
        return np.log(self.predict_proba(X).clip(min=1e-300))

    def _predictions(self, X: Matrix, y: np.ndarray) -> Predictions:
        return Predictions.from_logs(self._log_probabilities(X), y)


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiub"
