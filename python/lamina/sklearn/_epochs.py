"""The epochs of an MLP estimator, with scikit-learn's rules for the rate and for stopping."""

import dataclasses
import math
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lamina._data import Array
from lamina._errors import RunError
from lamina.sklearn._network import Network

_MOST_EPOCHS = 2**31 - 1
_LEAST_RATE = 1e-6
_FREE_IN_FP64 = 10**6  # With so few rows times weights, the arithmetic takes no time to speak of.


@dataclasses.dataclass
class Rows:
    x: Array
    y: Array  # As the loss takes them.
    weights: Array | None


@dataclasses.dataclass
class OptimizerState:
    """What `partial_fit` carries from call to call."""

    solver: str
    rate: float
    updates: int = 0
    buffers: dict[str, dict[str, Array]] = dataclasses.field(default_factory=dict)


class Epochs:
    """Trains the estimator `mlp`, and keeps its attributes up to date."""

    def __init__(
        self, mlp: Any, rows: Rows, validation: Rows | None, state: OptimizerState, seed: int
    ) -> None:
        self._mlp, self._rows, self._validation, self._state = mlp, rows, validation, state
        self._network: Network = mlp._network()
        self._best = self._network
        batch = self._batch_size()
        self._steps = math.ceil(len(rows.x) / batch)
        # scikit-learn divides a batch's loss and penalty by the sum of its weights.
        mean_weight = 1.0 if rows.weights is None else float(rows.weights.mean())
        self._decay = mlp.alpha / (batch * mean_weight)
        self._trainer = self._network.trainer(
            f"epochs: {min(mlp.max_iter, _MOST_EPOCHS)}  disp_freq: {self._steps}  seed: {seed}"
            f"  precision: k{self._precision().upper()}  updater {{ {self._updater()} }}",
            f"batchsize: {batch}  shuffle: {str(bool(mlp.shuffle)).lower()}",
            rows.x,
            rows.y,
            None if rows.weights is None else (rows.weights / mean_weight)[:, None],
            mlp.device,
        )
        if state.buffers:
            self._trainer.set_state(state.buffers, state.updates)
        self._set_rate(state.rate)
        self._loss_offset = self._poisson_constant() if mlp.out_activation_ == "exp" else 0.0

    def run(self, once: bool) -> None:
        mlp = self._mlp
        mlp.n_iter_ = 0
        try:
            while self._epoch() and not once:
                if mlp.n_iter_ == mlp.max_iter:
                    warnings.warn(
                        f"Maximum iterations ({mlp.max_iter}) reached before convergence.",
                        ConvergenceWarning,
                        stacklevel=4,
                    )
                    break
        except RunError as error:
            if "diverged" not in str(error):
                raise
            raise RunError(
                f"training diverged in epoch {mlp.n_iter_ + 1}; "
                "scale the data, or lower learning_rate_init"
            ) from error
        except KeyboardInterrupt:
            warnings.warn("Training interrupted by user.", stacklevel=4)
        last = self._best if self._validation else self._network.of(self._trainer)
        mlp.coefs_, mlp.intercepts_ = list(last.coefs), list(last.intercepts)
        self._state.buffers = self._trainer.state()
        self._state.updates += self._trainer.steps_done

    def _epoch(self) -> bool:
        """Returns whether another should follow."""
        mlp = self._mlp
        self._trainer.step(self._steps)
        mlp.n_iter_ += 1
        mlp.t_ += len(self._rows.x)
        mlp.loss_ = self._loss()
        mlp.loss_curve_.append(mlp.loss_)
        if mlp.verbose:
            print(f"Iteration {mlp.n_iter_}, loss = {mlp.loss_:.8f}")
        gained = (
            self._validation_gained(self._validation) if self._validation else self._loss_gained()
        )
        mlp._epochs_without_gain = 0 if gained else mlp._epochs_without_gain + 1
        schedule = mlp.learning_rate if mlp.solver == "sgd" else "constant"
        if schedule == "invscaling":
            self._set_rate(mlp.learning_rate_init / (mlp.t_ + 1) ** mlp.power_t)
        if mlp._epochs_without_gain <= mlp.n_iter_no_change:
            return True
        goes_on = schedule == "adaptive" and self._state.rate > _LEAST_RATE
        if goes_on:
            self._set_rate(self._state.rate / 5)
            mlp._epochs_without_gain = 0
        if mlp.verbose:
            outcome = f"the rate is now {self._state.rate:g}" if goes_on else "stopping"
            print(f"No gain above tol={mlp.tol:g} in {mlp.n_iter_no_change} epochs; {outcome}.")
        return goes_on

    def _loss(self) -> float:
        """As scikit-learn reports it. The penalty is that of the epoch's last weights."""
        loss = self._trainer.scores()["loss"]
        if self._mlp.out_activation_ == "identity":  # It reports a mean, though it descends a sum.
            loss /= self._mlp.n_outputs_
        weights = (
            [w for name, w in self._trainer.params().items() if name.endswith(".weight")]
            if self._decay
            else []
        )
        # A BLAS call here would wake NumPy's threads, which then spin beside the engine's.
        squares = sum(float(np.einsum("ij,ij->", w, w)) for w in weights)
        return float(loss + self._loss_offset + self._decay * squares / 2)

    def _loss_gained(self) -> bool:
        mlp = self._mlp
        best = math.inf if mlp.best_loss_ is None else mlp.best_loss_
        mlp.best_loss_ = min(best, mlp.loss_)
        return bool(mlp.loss_ <= best - mlp.tol)

    def _validation_gained(self, rows: Rows) -> bool:
        mlp = self._mlp
        score = mlp._score_outputs(self._network.outputs(self._trainer.model(), rows.x), rows)
        mlp.validation_scores_.append(score)
        if mlp.verbose:
            print(f"Validation score: {score:f}")
        best = mlp.best_validation_score_
        if score > best:
            mlp.best_validation_score_, self._best = score, self._network.of(self._trainer)
        return bool(score >= best + mlp.tol)

    def _set_rate(self, rate: float) -> None:
        self._state.rate = rate
        self._trainer.scale_learning_rate(rate / self._mlp.learning_rate_init)

    def _batch_size(self) -> int:
        asked, rows = self._mlp.batch_size, len(self._rows.x)
        if asked != "auto" and asked > rows:
            warnings.warn(
                f"batch_size is {asked}, and is clipped to the {rows} samples.", stacklevel=5
            )
        return int(min(200 if asked == "auto" else asked, rows))

    def _precision(self) -> str:
        x, asked = self._rows.x, str(self._mlp.precision)
        small = len(x) * sum(coef.size for coef in self._network.coefs) <= _FREE_IN_FP64
        return asked if asked != "auto" else "fp64" if small and x.dtype == np.float64 else "fp32"

    def _updater(self) -> str:
        mlp = self._mlp
        common = (
            f"weight_decay: {self._decay}  learning_rate {{ base_lr: {mlp.learning_rate_init} }}"
        )
        if mlp.solver == "adam":
            betas = f"beta1: {mlp.beta_1}  beta2: {mlp.beta_2}"
            return f"{common}  type: kAdam  delta: {mlp.epsilon}  adam_conf {{ {betas} }}"
        nesterov = mlp.nesterovs_momentum and mlp.momentum > 0
        return f"{common}  type: {'kNesterov' if nesterov else 'kSGD'}  momentum: {mlp.momentum}"

    def _poisson_constant(self) -> float:
        """What half the deviance has beyond Lamina's loss."""
        y = self._rows.y
        return float(
            np.average(
                (y * np.log(np.where(y > 0, y, 1)) - y).sum(axis=1), weights=self._rows.weights
            )
        )
