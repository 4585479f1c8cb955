import dataclasses
import itertools
import math
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn import neural_network
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import assert_all_finite, check_random_state, column_or_1d
from sklearn.utils.multiclass import type_of_target, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from lamina._data import Array, as_array
from lamina._errors import Error
from lamina.sklearn._epochs import Epochs, OptimizerState, Rows
from lamina.sklearn._network import ModelCache, Network
from lamina.sklearn._weights import checked_weights

_Self = TypeVar("_Self", bound="_MLP")


@dataclasses.dataclass(eq=False, repr=False)
class _MLP(BaseEstimator):
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: dataclasses.KW_ONLY
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    device: str = "auto"
    precision: str = "auto"

    def fit(self: _Self, X: Any, y: Any, sample_weight: Any = None) -> _Self:
        """Train for up to `max_iter` epochs: from new weights, or with `warm_start` the last."""
        return self._fit(X, y, sample_weight, None, once=False)

    def _fit(self: _Self, X: Any, y: Any, sample_weight: Any, classes: Any, once: bool) -> _Self:
        sizes = self._checked_sizes(once)
        fresh = not hasattr(self, "coefs_") or not (self.warm_start or once)
        X, y = validate_data(
            self,
            X,
            y,
            accept_sparse=["csr", "csc"],
            multi_output=True,
            ensure_all_finite=self.early_stopping,  # The engine checks the training rows sooner.
            dtype=(np.float64, np.float32),
            y_numeric=isinstance(self, RegressorMixin),
            reset=fresh,
        )
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        rows = Rows(
            as_array(X),
            self._targets(y, classes, fresh, once),
            checked_weights(sample_weight, X.shape[0]),
        )
        random = check_random_state(self.random_state)
        if fresh:
            self._start([X.shape[1], *sizes, self.n_outputs_], X.dtype, random)
        if fresh or not once or self._optimizer_state.solver != self.solver:
            self._optimizer_state: OptimizerState = OptimizerState(
                self.solver, self.learning_rate_init
            )
        rows, validation = self._split(rows, random) if self.early_stopping else (rows, None)
        seed = int(random.randint(2**31)) + self.t_
        try:
            epochs = Epochs(self, rows, validation, self._optimizer_state, seed)
        except Error:
            if fresh:
                del self.coefs_
            assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
            raise
        epochs.run(once)
        return self

    def _checked_sizes(self, once: bool) -> list[int]:
        """Checks all the arguments, and returns the sizes of the hidden layers."""
        if self.solver == "lbfgs":
            raise Error('solver="lbfgs" is not supported; use "adam" or "sgd"')
        self._validate_params()
        if self.precision not in ("auto", "fp32", "fp64", "tf32", "bf16", "fp16"):
            raise Error(
                f"precision is {self.precision!r}, and must be auto, fp32, fp64, tf32, bf16 or fp16"
            )
        if self.early_stopping and once:
            raise Error("partial_fit does not support early_stopping=True")
        given = self.hidden_layer_sizes
        sizes = list(given) if np.iterable(given) else [given]
        if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
            raise Error(f"hidden_layer_sizes must be > 0, and whole numbers; got {sizes}")
        return [int(size) for size in sizes]

    def _start(self, sizes: list[int], dtype: Any, random: Any) -> None:
        """Glorot's weights, drawn in scikit-learn's order, so that a seed gives the same ones."""
        self.n_layers_, self.t_ = len(sizes), 0
        self.coefs_: list[Array] = []
        self.intercepts_: list[Array] = []
        for shape in itertools.pairwise(sizes):
            bound = math.sqrt((2 if self.activation == "logistic" else 6) / sum(shape))
            self.coefs_.append(random.uniform(-bound, bound, shape).astype(dtype))
            self.intercepts_.append(random.uniform(-bound, bound, shape[1]).astype(dtype))
        self.loss_curve_: list[float] = []
        self.best_loss_ = None if self.early_stopping else math.inf
        self.validation_scores_: list[float] | None = None
        self.best_validation_score_: float | None = None
        self._epochs_without_gain = 0
        self._cache = ModelCache()

    def _split(self, rows: Rows, random: Any) -> tuple[Rows, Rows]:
        binary = self.out_activation_ == "logistic" and self.n_outputs_ == 1
        kept, held = train_test_split(
            np.arange(len(rows.x)),
            random_state=random,
            test_size=self.validation_fraction,
            stratify=rows.y if binary else None,
        )
        if len(held) < 2:
            raise Error("The validation set is too small; raise validation_fraction.")
        if self.validation_scores_ is None:
            self.validation_scores_, self.best_validation_score_ = [], -math.inf

        def take(which: Array) -> Rows:
            return Rows(
                rows.x[which], rows.y[which], None if rows.weights is None else rows.weights[which]
            )

        return take(kept), take(held)

    def _network(self) -> Network:
        return Network(self.activation, self.out_activation_, self.coefs_, self.intercepts_)

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(
            self, X, accept_sparse=["csr", "csc"], dtype=(np.float64, np.float32), reset=False
        )
        return self._cache.outputs(self._network(), as_array(X))

    def _targets(self, y: Any, classes: Any, fresh: bool, once: bool) -> Array:
        """As the loss takes them. It sets `n_outputs_` and `out_activation_`."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class MLPClassifier(ClassifierMixin, _MLP):
    """scikit-learn's `MLPClassifier`, with the same arguments and attributes, trained by Lamina.

    `solver="lbfgs"` is refused. There are two more arguments: `device` ("auto", "cpu", "gpu" or
    "gpu:N"), and `precision` ("auto", "fp32", "fp64", or on a GPU "tf32", "bf16" or "fp16").
    """

    _parameter_constraints = neural_network.MLPClassifier._parameter_constraints

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None
    ) -> "MLPClassifier":
        """Train for one epoch. The first call needs all the `classes`."""
        if classes is None and not hasattr(self, "classes_"):
            raise Error("classes must be passed on the first call to partial_fit.")
        if (
            classes is not None
            and hasattr(self, "classes_")
            and not np.array_equal(self.classes_, unique_labels(classes))
        ):
            raise Error(
                f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                f"was: {self.classes_!r}"
            )
        return self._fit(X, y, sample_weight, classes, once=True)

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row, or with several labels a 0 or a 1 for each."""
        scores = self._outputs(X)
        labels: Array = self._binarizer.inverse_transform(
            scores[:, 0] if self.n_outputs_ == 1 else scores
        )
        return labels

    def predict_proba(self, X: Any) -> Array:
        """For each row, the probability of each of `classes_`."""
        scores = self._outputs(X)
        return np.hstack([1 - scores, scores]) if self.n_outputs_ == 1 else scores

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`."""
        logarithms: Array = np.log(self.predict_proba(X))
        return logarithms

    def _targets(self, y: Any, classes: Any, fresh: bool, once: bool) -> Array:
        if fresh:
            from_y = classes is None or type_of_target(y).startswith("multilabel")
            self._binarizer = LabelBinarizer().fit(y if from_y else classes)
            self.classes_ = self._binarizer.classes_
        found, known = set(unique_labels(y)), set(self.classes_)
        if not found <= known or (self.warm_start and not once and found != known):
            raise Error(
                f"`y` has the classes {unique_labels(y)}, and the estimator has {self.classes_}; "
                "warm_start needs the same ones, and partial_fit no others"
            )
        if self._binarizer.y_type_ == "multiclass":
            self.n_outputs_, self.out_activation_ = len(self.classes_), "softmax"
            return as_array(np.searchsorted(self.classes_, y))
        targets = as_array(self._binarizer.transform(y)).astype(np.float32)
        self.n_outputs_, self.out_activation_ = targets.shape[1], "logistic"
        return targets

    def _score_outputs(self, scores: Array, rows: Rows) -> float:
        answers = scores.argmax(axis=1) if self.out_activation_ == "softmax" else scores > 0.5
        return float(accuracy_score(rows.y, answers, sample_weight=rows.weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclasses.dataclass(eq=False, repr=False)
class _Loss:
    loss: str = "squared_error"


@dataclasses.dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, _MLP, _Loss):
    """scikit-learn's `MLPRegressor`, with the same arguments and attributes, trained by Lamina.

    `solver="lbfgs"` is refused. `device` and `precision` are as for `MLPClassifier`.
    """

    _parameter_constraints = neural_network.MLPRegressor._parameter_constraints

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> "MLPRegressor":
        """Train for one epoch."""
        return self._fit(X, y, sample_weight, None, once=True)

    def predict(self, X: Any) -> Array:
        """A value for each row, or a column of them for each output."""
        values = self._outputs(X)
        return values[:, 0] if self.n_outputs_ == 1 else values

    def _targets(self, y: Any, classes: Any, fresh: bool, once: bool) -> Array:
        targets = as_array(y).astype(np.float64).reshape(y.shape[0], -1)
        if not fresh and targets.shape[1] != self.n_outputs_:
            raise Error(
                f"y has {targets.shape[1]} outputs, and the estimator has {self.n_outputs_}"
            )
        if self.loss == "poisson" and (targets < 0).any():
            raise Error('loss="poisson" needs targets that are not negative')
        self.n_outputs_: int = targets.shape[1]
        self.out_activation_ = "exp" if self.loss == "poisson" else "identity"
        return targets

    def _score_outputs(self, values: Array, rows: Rows) -> float:
        return (
            float(r2_score(rows.y, values, sample_weight=rows.weights))
            if np.isfinite(values).all()
            else math.nan
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
