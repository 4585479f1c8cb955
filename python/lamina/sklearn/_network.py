"""scikit-learn's multilayer perceptron as a job."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from lamina._data import Array
from lamina._model import Model
from lamina._train import Trainer

ACTIVATIONS = {"identity": "", "logistic": "kSigmoid", "tanh": "kTanh", "relu": "kReLU"}
_LOSSES = {
    "softmax": ("kSoftmaxLoss", "softmaxloss_conf"),
    "logistic": ("kSigmoidLoss", "sigmoidloss_conf"),
    "identity": ("kMSELoss", "mseloss_conf"),
    "exp": ("kPoissonLoss", "poissonloss_conf"),
}


@dataclasses.dataclass
class Network:
    activation: str
    out_activation: str
    coefs: Sequence[Array]  # Each is [in, out].
    intercepts: Sequence[Array]

    def trainer(
        self, settings: str, store: str, x: Array, y: Array, weights: Array | None, device: str
    ) -> Trainer:
        """`settings` are fields of the job, and `store` those of its input's store_conf."""
        store += "" if weights is None else '  array { name: "weights" }'
        layers = [f'name: "data"  type: kArrayInput  include: kTrain  store_conf {{ {store} }}']
        for i, coef in enumerate(self.coefs):
            if i > 0 and ACTIVATIONS[self.activation]:
                layers.append(f'name: "activation{i}"  type: {ACTIVATIONS[self.activation]}')
            layers.append(
                f'name: "fc{i}"  type: kInnerProduct  srclayers: "{self._source_of(i)}"'
                "  param {}  param { wd_scale: 0 }"
                f"  innerproduct_conf {{ num_output: {coef.shape[1]} }}"
            )
        loss, conf = _LOSSES[self.out_activation]
        sources = f'"fc{len(self.coefs) - 1}", "data"' + ("" if weights is None else ', "weights"')
        layers.append(
            f'name: "loss"  type: {loss}  srclayers: [{sources}]'
            f"  {conf} {{ scale: {self._loss_scale()} }}"
        )
        job = (
            settings
            + "\nneuralnet {\n"
            + "".join(f"  layer {{ {layer} }}\n" for layer in layers)
            + "}"
        )
        features = {"data": x} if weights is None else {"data": x, "weights": weights}
        trainer = Trainer(job, features, {"data": y}, device=device)
        trainer.set_params(
            {f"fc{i}.weight": coef.T for i, coef in enumerate(self.coefs)}
            | {f"fc{i}.bias": bias for i, bias in enumerate(self.intercepts)}
        )
        return trainer

    def model(self) -> Model:
        """It computes in the type of the coefs."""
        inputs, outputs, dtype = (
            self.coefs[0].shape[0],
            self.coefs[-1].shape[1],
            self.coefs[0].dtype,
        )
        labels = (
            np.zeros(1, np.int32)
            if self.out_activation == "softmax"
            else np.zeros((1, outputs), dtype)
        )
        settings = f"train_steps: 1  updater {{ type: kSGD }}  precision: kFP{8 * dtype.itemsize}"
        return self.trainer(
            settings, "batchsize: 1", np.zeros((1, inputs), dtype), labels, None, "cpu"
        ).model()

    def of(self, trainer: Trainer) -> "Network":
        """With the trainer's params."""
        params, dtype = trainer.params(), self.coefs[0].dtype
        layers = range(len(self.coefs))
        return dataclasses.replace(
            self,
            coefs=[params[f"fc{i}.weight"].T.astype(dtype, order="C") for i in layers],
            intercepts=[params[f"fc{i}.bias"].astype(dtype) for i in layers],
        )

    def outputs(self, model: Model, x: Array) -> Array:
        [scores] = model.outputs(x).values()
        scores = scores.astype(np.result_type(x.dtype, self.coefs[0].dtype), copy=False)
        return np.exp(scores) if self.out_activation == "exp" else scores

    def equals(self, other: "Network") -> bool:
        ours, theirs = [*self.coefs, *self.intercepts], [*other.coefs, *other.intercepts]
        return (
            self.activation == other.activation
            and len(ours) == len(theirs)
            and all(map(np.array_equal, ours, theirs))
        )

    def _source_of(self, layer: int) -> str:
        if layer == 0:
            return "data"
        return f"activation{layer}" if ACTIVATIONS[self.activation] else f"fc{layer - 1}"

    def _loss_scale(self) -> float:
        """Lamina's losses are means over the outputs, and scikit-learn's gradients are of sums."""
        outputs: int = self.coefs[-1].shape[1]
        return {"softmax": 1, "identity": outputs / 2}.get(self.out_activation, outputs)


class ModelCache:
    """Keeps the model of a network, until someone changes its coefs."""

    def __init__(self) -> None:
        self._entry: tuple[Network, Model] | None = None

    def outputs(self, network: Network, x: Array) -> Array:
        entry = self._entry
        if entry is None or not entry[0].equals(network):
            own = dataclasses.replace(
                network,
                coefs=[np.array(c) for c in network.coefs],
                intercepts=[np.array(b) for b in network.intercepts],
            )
            entry = self._entry = own, own.model()
        return entry[0].outputs(entry[1], x)

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelCache, ()
