import _thread
import json
import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina

ROOT = Path(__file__).resolve().parents[2]
ENDLESS = {"epochs": 10**8}


def program(*words):
    return subprocess.check_output([sys.executable, "-m", "lamina", *map(str, words)], text=True)


def assert_same_params(a, b):
    assert a.keys() == b.keys()
    for name in a:
        assert_array_equal(a[name], b[name])


def test_train_learns_and_writes_nothing(model, arrays, capfd):
    x, y = arrays
    assert (model.predict(x) == y).mean() > 0.95
    assert_array_equal(model.classes, [0, 1, 2])
    assert_allclose(model.predict_proba(x).sum(axis=1), 1, rtol=1e-5)
    assert model.scores["train"]["accuracy"] > 0.95
    assert os.listdir() == [] and capfd.readouterr() == ("", "")


def test_the_program_trains_the_same_weights_and_shares_the_files(job, model, arrays):
    np.save("x.npy", arrays[0])
    np.save("y.npy", arrays[1])
    Path("job.conf").write_text(
        job.replace("batchsize", 'path: "x.npy" label_path: "y.npy" batchsize')
    )
    written = json.loads(program("train", "job.conf", "--json"))["model"]
    assert_same_params(lamina.load(written).params, model.params)
    assert_same_params(lamina.train(Path("job.conf")).params, model.params)
    model.save("own.safetensors")
    program("predict", "own.safetensors", "x.npy", "-o", "p.npy")
    assert_allclose(np.load("p.npy"), model.predict_proba(arrays[0]), atol=1e-6)
    assert_array_equal(lamina.predict("own.safetensors", "x.npy"), model.predict(arrays[0]))


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.float64,
        np.ndarray.tolist,
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.frombuffer(b"?" + x.tobytes(), np.float32, offset=1).reshape(x.shape),
        lambda x: x.astype(object),
    ],
)
def test_any_layout_gives_the_same_model(job, model, arrays, form):
    x, y = arrays
    assert_same_params(lamina.train(job, form(x), y.astype(np.int8)).params, model.params)
    assert_array_equal(model.predict_proba(form(x)), model.predict_proba(x))


def test_labels_keep_their_type(job, arrays):
    x, y = arrays
    names = np.array(["1", "2", "03"])[y]
    model = pickle.loads(pickle.dumps(lamina.train(job, x, np.char.lstrip(names, "0"))))
    assert model.classes.tolist() == ["1", "2", "3"]
    assert (model.predict(x) == np.char.lstrip(names, "0")).mean() > 0.95


def test_regression_with_validation_and_named_arrays(arrays):
    x, _ = arrays
    job = """epochs: 40  updater { type: kSGD  learning_rate { base_lr: 0.1 } }
    neuralnet {
      layer { name: "a"  type: kArrayInput  include: [kTrain, kVal]  store_conf { batchsize: 32  array { name: "b" } } }
      layer { name: "both"  type: kConcate  srclayers: ["a", "b"]  concate_conf { concate_dim: 1 } }
      layer { name: "fc"  type: kInnerProduct  innerproduct_conf { num_output: 1 } }
      layer { name: "loss"  type: kMSELoss  srclayers: ["fc", "a"] } }"""
    inputs, y = {"a": x[:, :2], "b": x[:, 2:]}, x[:, 0] - 2 * x[:, 4]
    held = {name: 0.5 * rows for name, rows in inputs.items()}
    model = lamina.train(job, inputs, y, validation=(held, 0.5 * y))
    assert model.classes is None and model.scores["val"]["loss"] < 1e-6
    assert_allclose(model.predict(inputs), y, atol=1e-3)
    with pytest.raises(lamina.Error, match="inputs are"):
        model.predict({"a": x})
    with pytest.raises(lamina.Error, match="no probabilities"):
        model.predict_proba(inputs)


def test_stepping_by_hand_is_training(job, model, arrays):
    trainer = lamina.Trainer(job, *arrays)
    assert trainer.step(5) == trainer.steps_done == 5 and trainer.total_steps == 160
    assert trainer.step(1000) == 155 and trainer.finished
    assert_same_params(trainer.params(), model.params)
    assert set(trainer.state()) == {"first_moment", "second_moment"}
    trainer.set_params({"fc2.weight": np.zeros((3, 16)), "fc2.bias": [0.0, 9.0, 0.0]})
    assert set(trainer.model().predict(arrays[0])) == {1}


def test_a_trainer_keeps_its_arrays_alive(job, model, arrays):
    trainer = lamina.Trainer(job, arrays[0].copy(), arrays[1].copy())
    litter = [np.full_like(arrays[0], np.nan) for _ in range(20)]
    assert_same_params(trainer.run().params, model.params)
    del litter


def test_a_workspace_and_an_ensemble(job, arrays):
    model = lamina.train(job, *arrays, overrides={"ensemble.size": 2})
    assert os.listdir() == [] and "<iframe" in model._repr_html_()
    lamina.train(job, *arrays, workspace="run", overrides={"epochs": 10})
    resumed = lamina.train(job, *arrays, workspace="run", resume=True)
    assert_same_params(resumed.params, lamina.train(job, *arrays).params)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda job, x, y: (job.replace("kReLU", "kRelu6x"), x, y), "job:7"),
        (lambda job, x, y: ("missing.conf", x, y), "missing.conf"),
        (lambda job, x, y: (job, x, y[1:]), "256 rows"),
        (lambda job, x, y: (job, x, y + 1), "label 3"),
        (lambda job, x, y: (job, x * np.nan, y), "nan"),
        (lambda job, x, y: (job, x[:0], y[:0]), "no data"),
        (lambda job, x, y: (job, 1.0, y), "data"),
        (lambda job, x, y: (job, x.astype(complex), y), "real numbers"),
        (lambda job, x, y: (job, x.astype(str), y), "real numbers"),
        (lambda job, x, y: (job, np.ones((1,) * 20), y), "axes|shape"),
        (lambda job, x, y: (job, {"date": x}, y), 'did you mean "data"'),
        (lambda job, x, y: (job, None, y), "without x"),
    ],
)
def test_mistakes_raise_with_the_engines_message(job, arrays, change, message):
    with pytest.raises(lamina.Error, match=message):
        lamina.train(*change(job, *arrays))


def test_divergence_is_a_run_error(job, arrays):
    with pytest.raises(lamina.RunError, match="step"):
        lamina.train(
            job,
            arrays[0] * 1e30,
            arrays[1],
            overrides={"updater.type": "kSGD", "updater.learning_rate.base_lr": 1e10},
        )


def test_wrong_rows_and_damaged_files(model):
    for rows in (np.ones((2, 4)), np.ones(()), None, [[1], [1, 2]], "nothing.npy"):
        with pytest.raises(ValueError):
            model.predict(rows)
    assert model.predict(np.ones((0, 5))).shape == (0,)
    model.save("model")
    Path("model").write_bytes(Path("model").read_bytes()[:-1] + b"?")
    with pytest.raises(lamina.Error, match="model: the file is damaged"):
        lamina.load("model")


def test_a_warning_of_rows_in_memory_does_not_name_the_jobs_file(job, arrays):
    with pytest.warns(lamina.LaminaWarning, match=r'"data".* test rows are also training rows'):
        lamina.train(job, *arrays, test=arrays, overrides={"layer.data.store_conf.path": "x.npy"})


def test_warnings_and_progress(job, arrays, capsys):
    with pytest.warns(lamina.LaminaWarning, match="momentum has no effect"):
        lamina.train(job, *arrays, overrides={"updater.momentum": 0.5}, verbose=True)
    assert "step 160/160" in capsys.readouterr().err
    with pytest.raises(lamina.LaminaWarning):  # pytest.ini makes it an error.
        lamina.train(job, *arrays, overrides={"updater.momentum": 0.5})


def test_ctrl_c_leaves_the_run_usable(job, arrays):
    trainer = lamina.Trainer(job, *arrays, overrides=ENDLESS)
    threading.Timer(0.2, os.kill, (os.getpid(), 2)).start()  # It runs only if the GIL is free.
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        trainer.run()
    assert time.monotonic() - start < 5
    done = trainer.steps_done
    assert trainer.step(3) == 3
    uninterrupted = lamina.Trainer(job, *arrays, overrides=ENDLESS)
    uninterrupted.step(done + 3)
    assert_same_params(trainer.params(), uninterrupted.params())

    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(lamina.Interrupted) as caught:
        lamina.train(job, *arrays, overrides=ENDLESS)
    assert (caught.value.model.predict(arrays[0]) == arrays[1]).mean() > 0.95


def test_threads(job, model, arrays):
    with ThreadPoolExecutor(4) as pool:
        for other in pool.map(lambda _: lamina.train(job, *arrays), range(4)):
            assert_same_params(other.params, model.params)
        assert_array_equal(
            np.concatenate(list(pool.map(model.predict, arrays[0]))), model.predict(arrays[0])
        )
        trainer = lamina.Trainer(job, *arrays, overrides=ENDLESS)
        steps = pool.submit(trainer.step, 200_000)
        with pytest.raises(lamina.Error, match="busy"):
            while not steps.done():
                time.sleep(0.01)
                trainer.params()


def test_sweep(job, arrays):
    result = lamina.sweep(
        job,
        *arrays,
        vary={"updater.learning_rate.base_lr": [1e-6, 0.02]},
        overrides={"validation_split": 0.25},
        seeds=2,
    )
    assert (result.model.predict(arrays[0]) == arrays[1]).mean() > 0.9
    assert os.listdir() == [] and "<iframe" in result._repr_html_()
    with pytest.raises(lamina.Error, match="did you mean"):
        lamina.sweep(job, *arrays, vary={"epoch": [1, 2]}, overrides={"validation_split": 0.25})


def test_export(model):
    assert b"Gemm" in lamina.export(model, "model.onnx").read_bytes()
    with pytest.raises(lamina.Error, match="no layer"):
        model.export("other.onnx", layer="fc9")


@pytest.mark.filterwarnings("ignore:.*also training rows")
def test_generate_gives_the_programs_text(capsys):
    Path("input.txt").write_text("To be, or not to be, that is the question. " * 200)
    model = lamina.train(
        ROOT / "conf/char_gru.conf",
        overrides={"train_steps": 2, "layer.data.store_conf.batchsize": 2},
    )
    model.save("model")
    text = model.generate("To", length=20, seed=3, top_k=5, stream=True)
    assert len(text) == 22 and capsys.readouterr().out == text
    assert text + "\n" == program(
        "generate", "model", "--prompt=To", "--length=20", "--seed=3", "--top-k=5", "--device=cpu"
    )
    with pytest.raises(lamina.Error, match="top_p"):
        lamina.generate("model", "To", top_p=0)


@pytest.mark.parametrize("include", ["", "include: kTrain"])
def test_any_job_takes_rows_to_score(job, arrays, include):
    x, y = arrays
    job = job.replace("include: kTrain", include)
    model = lamina.train(
        job, x[:150], y[:150], validation=(x[150:200], y[150:200]), test=(x[200:], y[200:])
    )
    for phase, part in {"val": slice(150, 200), "test": slice(200, None)}.items():
        assert model.scores[phase]["accuracy"] == pytest.approx(
            (model.predict(x[part]) == y[part]).mean()
        )
    assert set(lamina.train(job, x, y).scores) == {"train"}


def test_a_ready_job_trains_on_other_arrays(arrays):
    x, y = arrays
    model = lamina.train(
        ROOT / "conf/mlp.conf",
        255 * x,
        y,
        overrides={"layer.data.store_conf.shape": 5, "epochs": 50},
    )
    assert "test" not in model.scores and (model.predict(255 * x) == y).mean() > 0.9


def test_a_frame_of_numbers_is_matched_by_its_names(job, arrays):
    frame = pd.DataFrame(arrays[0], columns=list("abcde"))
    model = pickle.loads(pickle.dumps(lamina.train(job, frame, arrays[1])))
    assert_array_equal(model.predict(frame.iloc[:, ::-1].assign(f=1)), model.predict(arrays[0]))
    with pytest.raises(lamina.Error, match='lack the column "a"'):
        model.predict(frame.iloc[:, 1:])
    with pytest.raises(lamina.Error, match=r"^the model: "):
        model.generate("hi")
