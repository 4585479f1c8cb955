import dataclasses
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lamina._data import Array, as_frame, is_table
from lamina._errors import Error
from lamina._fit import fit
from lamina.sklearn._weights import checked_weights

_Self = TypeVar("_Self", bound="_TableEstimator")


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class _TableEstimator(BaseEstimator):
    effort: str = "normal"
    metric: str | None = None
    time_limit: float | None = None
    test_share: float = 0.0
    drop: Any = None
    column: dict[str, str] | None = None
    overrides: dict[str, Any] | None = None
    device: str = "auto"
    random_state: Any = 0
    verbose: bool = False

    def _fit(self: _Self, X: Any, targets: list[Any], sample_weight: Any, task: str) -> _Self:
        """`X` has been checked, and `targets` are columns."""
        flags = self.get_params()
        seed = flags.pop("random_state")
        flags["seed"] = seed if isinstance(seed, int) else check_random_state(seed).randint(2**31)
        if isinstance(flags.get("class_weight"), dict):  # It is in the rows' weights.
            del flags["class_weight"]
        flags["verbose"] = bool(self.verbose)
        if not is_table(X) and X.dtype.kind == "f":  # No column of an array is an id or a date.
            numbers = {str(c + 1): "number" for c in range(X.shape[1])}
            flags["column"] = numbers | (self.column or {})
        names = (
            ["target"] if len(targets) == 1 else [f"target {i + 1}" for i in range(len(targets))]
        )
        added = {self._unused(name): values for name, values in zip(names, targets, strict=True)}
        names = list(added)
        if (weights := checked_weights(sample_weight, len(targets[0]))) is not None:
            flags["weight"] = self._unused("weight")
            added[flags["weight"]] = weights
        self.model_ = fit(as_frame(self._named(X), added), names, task=task, **flags)
        return self

    def _checked(self, X: Any, reset: bool) -> Any:
        if not reset:
            check_is_fitted(self, "model_")
        if not is_table(X):
            has_texts = (
                isinstance(X, np.ndarray)
                and X.dtype.kind in "OU"
                and any(isinstance(c, str) for c in X.flat)
            )
            X = check_array(
                X,
                dtype=None if has_texts else np.float64,
                ensure_all_finite=False if has_texts else "allow-nan",
                ensure_min_samples=2 if reset else 1,
                estimator=self,
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _named(self, X: Any) -> Any:
        """The table, with the names that its columns have in the model."""
        names = getattr(self, "feature_names_in_", None)
        if is_table(X) and names is not None:
            return X
        if hasattr(X, "iloc"):
            return X.set_axis([f"column {c + 1}" for c in range(X.shape[1])], axis=1)
        return np.asarray(X) if names is None else dict(zip(names, X.T, strict=True))

    def _unused(self, name: str) -> str:
        taken = {own.strip().lower() for own in getattr(self, "feature_names_in_", [])}
        while name in taken:
            name += "'"
        return name

    def _rows(self, X: Any) -> Any:
        return as_frame(self._named(self._checked(X, reset=False)))

    def _require(self, y: Any) -> None:
        if y is None:
            raise Error(f"{type(self).__name__} requires y to be passed, but the target y is None")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class TableClassifier(ClassifierMixin, _TableEstimator):
    """`lamina.fit` as a classifier. X may be a data frame, with texts, dates and missing values.

    The arguments are `fit`'s keywords, and `random_state` is its seed. No rows are held out unless
    `test_share` asks for it. `model_` is the `lamina.Model`.
    """

    class_weight: str | dict[Any, float] | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "TableClassifier":
        """Choose and train a model."""
        self._require(y)
        X = self._checked(X, reset=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise Error("y has only one class, so there is nothing to learn")
        if isinstance(self.class_weight, dict):
            own = checked_weights(sample_weight, len(y))
            sample_weight = compute_sample_weight(self.class_weight, y) * (
                1 if own is None else own
            )
        return self._fit(X, [np.array(self._names())[numbers]], sample_weight, "classify")

    def predict(self, X: Any) -> Array:
        """The class of each row."""
        rows = self._rows(X)
        labels: Array = self.classes_[self._numbers_of(self.model_.predict(rows))]
        return labels

    def predict_proba(self, X: Any) -> Array:
        """For each row, the probability of each of `classes_`."""
        rows = self._rows(X)
        known = self.model_.predict_proba(rows)
        probabilities = np.zeros((len(known), len(self.classes_)), known.dtype)
        probabilities[:, self._numbers_of(self.model_.classes)] = known
        return probabilities

    def _names(self) -> list[str]:
        """The classes in the model, which trims its labels, and takes an empty one for missing."""
        names = [str(label) for label in self.classes_]
        plain = all(name and name == name.strip() for name in names)
        return names if plain else [f'"{name}"' for name in names]

    def _numbers_of(self, names: Any) -> list[int]:
        numbers = {name: i for i, name in enumerate(self._names())}
        return [numbers[name] for name in names]


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class TableRegressor(RegressorMixin, _TableEstimator):
    """`lamina.fit` as a regressor, of one target or several. See `TableClassifier`."""

    loss: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "TableRegressor":
        """Choose and train a model."""
        self._require(y)
        X = self._checked(X, reset=True)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        self._target_shape = y.shape[1:]
        return self._fit(X, list(y.reshape(len(y), -1).T), sample_weight, "regress")

    def predict(self, X: Any) -> Array:
        """A value for each row, or a column of them for each target."""
        rows = self._rows(X)
        values = self.model_.predict(rows).reshape(-1, *self._target_shape)
        # scikit-learn requires that type of several outputs.
        return values.astype(np.float64) if self._target_shape else values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
