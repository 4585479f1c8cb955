import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, neural_network
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from lamina import sklearn as ours

pytestmark = pytest.mark.filterwarnings("ignore::lamina.LaminaWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 6))
WEIGHTS = RANDOM.random(120) * 3
TARGETS = {
    "binary": np.where(X[:, 0] > 0, "b", "a"),
    "classes": X[:, :3].argmax(axis=1) * 10,
    "labels": (X[:, :3] > 0).astype(int),
    "value": X[:, 0] * X[:, 1],
    "values": X[:, :2] ** 2,
}


def pair(target, **arguments):
    name = "MLPRegressor" if target.startswith("value") else "MLPClassifier"
    arguments = {
        "hidden_layer_sizes": (7, 5),
        "random_state": 1,
        "max_iter": 25,
        "shuffle": False,
        "alpha": 0.3,
        "batch_size": 40,
    } | arguments
    return getattr(ours, name)(**arguments, precision="fp64"), getattr(neural_network, name)(
        **arguments
    )


def assert_same_net(own, peer, tolerance):
    for a, b in zip(own.coefs_ + own.intercepts_, peer.coefs_ + peer.intercepts_, strict=True):
        assert_allclose(a, b, atol=tolerance)
    assert (own.n_iter_, own.t_, own.n_layers_, own.out_activation_) == (
        peer.n_iter_,
        peer.t_,
        peer.n_layers_,
        peer.out_activation_,
    )
    # The penalty in an epoch's loss is of its last weights, and scikit-learn's is a mean.
    assert_allclose(own.loss_curve_, peer.loss_curve_, rtol=5e-3)
    method = "predict_proba" if hasattr(peer, "predict_proba") else "predict"
    assert_allclose(
        getattr(own, method)(X), getattr(peer, method)(X), atol=max(10 * tolerance, 1e-6)
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "arguments",
    [
        {"solver": "sgd", "learning_rate_init": 0.02},
        {"solver": "sgd", "nesterovs_momentum": False, "activation": "tanh"},
        {
            "solver": "sgd",
            "momentum": 0,
            "activation": "logistic",
            "learning_rate": "invscaling",
            "learning_rate_init": 0.1,
            "tol": 0,
        },
        {"solver": "adam", "activation": "identity", "beta_1": 0.8, "epsilon": 1e-14},
        {"hidden_layer_sizes": (), "epsilon": 1e-14},
    ],
)
def test_the_same_arguments_give_scikit_learns_weights(target, arguments):
    own, peer = pair(target, **arguments)
    assert_same_net(own.fit(X, TARGETS[target]), peer.fit(X, TARGETS[target]), 1e-8)
    assert (
        own.predict(X).shape == peer.predict(X).shape
        and own.predict(X).dtype == peer.predict(X).dtype
    )


@pytest.mark.parametrize("target", TARGETS)
def test_sample_weights(target):
    own, peer = pair(target, batch_size="auto", solver="sgd", learning_rate_init=0.02)
    assert_same_net(
        own.fit(X, TARGETS[target], WEIGHTS), peer.fit(X, TARGETS[target], WEIGHTS), 1e-8
    )


def test_poisson():
    own, peer = pair("value", loss="poisson", solver="sgd")
    counts = np.floor(np.exp(X[:, 0]))
    assert_same_net(own.fit(X, counts), peer.fit(X, counts), 1e-7)


def test_the_adaptive_rate_and_stopping():
    own, peer = pair(
        "value",
        solver="sgd",
        learning_rate="adaptive",
        tol=0.01,
        n_iter_no_change=2,
        max_iter=500,
        alpha=0,
    )
    assert_same_net(own.fit(X, TARGETS["value"]), peer.fit(X, TARGETS["value"]), 1e-8)
    assert own.n_iter_ < 500


@pytest.mark.parametrize("target", ["binary", "classes", "values"])
def test_early_stopping(target):
    own, peer = pair(
        target,
        solver="sgd",
        learning_rate_init=0.05,
        early_stopping=True,
        validation_fraction=1 / 3,
        n_iter_no_change=3,
        alpha=0,
    )
    assert_same_net(own.fit(X, TARGETS[target]), peer.fit(X, TARGETS[target]), 1e-8)
    assert_allclose(own.validation_scores_, peer.validation_scores_, atol=1e-6)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_partial_fit_and_warm_start(solver):
    own, peer = pair("classes", solver=solver, epsilon=1e-14)
    for part in [slice(0, 40), slice(40, 120), slice(0, 80)]:
        own = pickle.loads(pickle.dumps(own))
        for each in (own, peer):
            each.partial_fit(X[part], TARGETS["classes"][part], classes=[0, 10, 20, 30])
    assert_same_net(own, peer, 1e-8)
    own, peer = pair("binary", solver=solver, epsilon=1e-14, warm_start=True, max_iter=3)
    for each in (own, peer, own, peer):
        each.fit(X, TARGETS["binary"])
    assert_same_net(own, peer, 1e-8)


def test_fp32_and_changed_coefs():
    own, peer = pair("classes", solver="sgd")
    assert_same_net(
        own.set_params(precision="fp32").fit(X, TARGETS["classes"]),
        peer.fit(X, TARGETS["classes"]),
        1e-5,
    )
    own.coefs_[-1][:] = 0
    own.intercepts_[-1][:] = [0, 0, 1]
    assert set(own.predict(X)) == {20}


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_the_arguments_are_scikit_learns(name):
    assert getattr(ours, name)().get_params() == getattr(neural_network, name)().get_params() | {
        "device": "auto",
        "precision": "auto",
    }
    with pytest.raises(ValueError, match="lbfgs"):
        getattr(ours, name)(solver="lbfgs").fit(X, TARGETS["classes"])
    with pytest.raises(ValueError, match="activation"):
        getattr(ours, name)(activation="gelu").fit(X, TARGETS["classes"])


@pytest.mark.parametrize(
    "estimator, grid",
    [
        (
            ours.MLPClassifier(random_state=0, learning_rate_init=0.01),
            {"mlpclassifier__max_iter": [1, 60]},
        ),
        (ours.TableClassifier(effort="quick"), {"tableclassifier__drop": [["3", "4"], None]}),
    ],
)
def test_a_grid_search_over_a_pipeline_in_other_processes(estimator, grid):
    search = GridSearchCV(
        make_pipeline(StandardScaler(), estimator), grid, cv=2, n_jobs=2, error_score="raise"
    )
    search.fit(*datasets.load_iris(return_X_y=True))
    assert search.best_index_ == 1 and search.best_score_ > 0.9


@pytest.mark.parametrize(
    "estimator", [ours.MLPRegressor(random_state=0), ours.TableRegressor(effort="quick")]
)
def test_cross_validation_in_other_processes(estimator):
    assert cross_val_score(estimator, X, X[:, 0] - X[:, 1], cv=2, n_jobs=2).min() > 0.9


def test_a_table_estimator_takes_a_frame_as_it_is():
    table = pd.DataFrame({"target": np.where(X[:, 0] > 0, "x", None), "weight": X[:, 1]})
    y = np.where(X[:, 0] > 0, "A", "a")
    estimator = ours.TableClassifier(effort="quick").fit(table, y, WEIGHTS)
    assert_array_equal(estimator.predict(table), y)
    assert_array_equal(estimator.model_.predict(table), y)
    assert_array_equal(estimator.classes_[estimator.predict_proba(table).argmax(axis=1)], y)


def exceptions(estimator):
    return {
        "check_sample_weight_equivalence_on_dense_data": "fit holds out whole rows to choose its nets, so a weight is no repetition"
    }


@parametrize_with_checks([ours.MLPClassifier(max_iter=100), ours.MLPRegressor(max_iter=100)])
def test_scikit_learns_checks_of_the_mlps(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks(
    [ours.TableClassifier(effort="quick"), ours.TableRegressor(effort="quick")],
    expected_failed_checks=exceptions,
    xfail_strict=True,
)
def test_scikit_learns_checks_of_the_table_estimators(estimator, check):
    check(estimator)
