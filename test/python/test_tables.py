import _thread
import datetime
import decimal
import json
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina

pytestmark = pytest.mark.filterwarnings("ignore::lamina.LaminaWarning")

ROWS = 200
QUICK = {"effort": "quick", "device": "cpu"}
TABLE_JOB = """epochs: 30  updater { type: kAdam  learning_rate { base_lr: 0.05 } }
neuralnet {
  layer { name: "data"  type: kTableInput  include: kTrain  store_conf { batchsize: 50 }  table_conf { target: "y" } }
  layer { name: "fc"  type: kInnerProduct  innerproduct_conf { num_output: 1 } }
  layer { name: "loss"  type: kMSELoss } }"""


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "spend": np.where(random.random(ROWS) < 0.1, np.nan, random.normal(size=ROWS).round(3)),
            "visits": pd.array([None, *random.integers(0, 9, ROWS - 1)], dtype="Int64"),
            "plan": random.choice(["basic", "plus", "a plan with a long name"], ROWS),
            "member": random.random(ROWS) < 0.5,
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(0, 900, ROWS), "D"),
        },
        index=random.permutation(ROWS) + 1000,
    )
    return frame.assign(churned=np.where((frame.plan == "plus") ^ (frame.spend > 1), "yes", "no"))


@pytest.fixture(scope="module")
def fitted(frame):
    return lamina.fit(frame, target="churned", **QUICK)


def test_fit_learns_and_writes_nothing(frame, capfd):
    model = lamina.fit(frame, target="churned", **QUICK)
    assert sorted(model.classes) == ["no", "yes"]
    assert (model.predict(frame) == frame.churned).mean() > 0.9 < model.scores["test"]["accuracy"]
    assert_array_equal(
        model.classes[model.predict_proba(frame).argmax(axis=1)], model.predict(frame)
    )
    assert os.listdir() == [] and capfd.readouterr() == ("", "")
    assert "the mean over its nets" in model.report  # The caption of the curves.
    assert "joined" in model.report and "<iframe" in pickle.loads(pickle.dumps(model))._repr_html_()


def test_the_program_fits_the_same_model_to_the_same_rows(frame, fitted):
    frame.to_csv("t.csv", index=False)
    command = [
        sys.executable,
        "-m",
        "lamina",
        "fit",
        "t.csv",
        "--target=churned",
        "--effort=quick",
        "--device=cpu",
        "--json",
    ]
    result = json.loads(subprocess.check_output(command))
    assert result["test"]["accuracy"] == fitted.scores["test"]["accuracy"]
    assert_allclose(
        lamina.load(result["model"]).predict_proba(frame), fitted.predict_proba("t.csv"), atol=1e-6
    )


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda f: pa.concat_tables(
            [
                pa.Table.from_pandas(pd.concat([f[:3], f[:77]])).slice(3),
                pa.Table.from_pandas(f).slice(77),
            ]
        ),
        lambda f: pa.RecordBatch.from_pandas(f),
        lambda f: f.astype({"plan": "category"}).iloc[:, ::-1],
        lambda f: pl.from_pandas(f).cast({"plan": pl.Categorical, "joined": pl.Date}),
        lambda f: f.assign(mixed=[1, "a"] * (ROWS // 2)),
        lambda f: f.astype(object).where(f.notna(), None).to_dict("list"),
        lambda f: f.astype(object).where(f.notna(), None).to_dict("records"),
    ],
)
def test_every_kind_of_table_gives_the_same_predictions(frame, fitted, convert):
    assert_array_equal(fitted.predict_proba(convert(frame)), fitted.predict_proba(frame))


NUMBERS = [None, *range(-20, 20), *range(-20, 20)]
MOMENTS = [
    None
    if n is None
    else datetime.datetime(1970, 1, 1) + datetime.timedelta(days=40 * n, seconds=3000 * n)
    for n in NUMBERS
]


@pytest.mark.parametrize(
    "values, kind",
    [
        *(
            (NUMBERS, kind)
            for kind in (pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64())
        ),
        *(
            ([n and n + 220 for n in NUMBERS], kind)
            for kind in (pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64())
        ),
        ([n and np.float16(n / 4) if n else None for n in NUMBERS], pa.float16()),
        *(
            ([n and decimal.Decimal(n) / 4 for n in NUMBERS], kind(7, 2))
            for kind in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)
        ),
        *((MOMENTS, pa.timestamp(unit)) for unit in ("s", "ms", "us", "ns")),
        *(([m and m.date() for m in MOMENTS], kind) for kind in (pa.date32(), pa.date64())),
        *(([m and m.time() for m in MOMENTS], kind) for kind in (pa.time32("s"), pa.time64("ns"))),
        *(
            ([(n and "word" * (n % 5 + 1)) or None for n in NUMBERS], kind)
            for kind in (pa.string(), pa.large_string(), pa.string_view())
        ),
        ([None if n is None else n > 0 for n in NUMBERS], pa.bool_()),
    ],
)
def test_each_arrow_type_is_read_as_its_text_is(values, kind):
    y = [float(n or 0) for n in NUMBERS]
    pd.DataFrame({"x": ["" if v is None else str(v) for v in values], "y": y}).to_csv(
        "t.csv", index=False
    )
    table = pa.table({"x": pa.array([None, *values], kind).slice(1), "y": y})
    from_file = lamina.train(TABLE_JOB, overrides={"layer.data.store_conf.path": "t.csv"})
    assert_allclose(
        lamina.train(TABLE_JOB, table).predict(table), from_file.predict("t.csv"), atol=1e-5
    )


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int32"])
@pytest.mark.parametrize("unlabelled", [False, True])
def test_numbers_read_in_place_train_as_copies_do_and_are_not_changed(dtype, unlabelled):
    x = np.random.default_rng(0).normal(0, 50, ROWS).astype(dtype)
    y = np.where((np.arange(ROWS) == 5) & unlabelled, np.nan, x / 7)
    frame = pd.DataFrame({"x": x, "coded": np.where(x > 60, -999, x), "y": y})
    before = frame.copy()
    # A column in several batches must be copied.
    batches = pa.Table.from_batches(pa.Table.from_pandas(before).to_batches(64))
    overrides = {"layer.data.table_conf.missing": "-999"}
    assert_array_equal(
        lamina.train(TABLE_JOB, frame, overrides=overrides).predict(frame),
        lamina.train(TABLE_JOB, batches, overrides=overrides).predict(batches),
    )
    assert frame.equals(before)


def test_a_trainer_keeps_the_frame_that_it_streams():
    def trainer(stream):
        x = np.random.default_rng(0).normal(size=100_000)
        overrides = {"layer.data.store_conf.stream": stream}
        return lamina.Trainer(TABLE_JOB, pd.DataFrame({"x": x, "y": 2 * x}), overrides=overrides)

    streamed, loaded = trainer(True), trainer(False)
    streamed.step(50)
    loaded.step(50)
    assert_allclose(streamed.params()["fc.weight"], loaded.params()["fc.weight"], rtol=1e-5)


@pytest.mark.parametrize("stream, most", [(False, 0.8), (True, 0.5)])
def test_the_numbers_of_a_large_frame_are_not_copied(stream, most):
    program = f"""
import re, lamina, numpy as np, pandas as pd
random = np.random.default_rng(0)
frame = pd.DataFrame({{c: random.normal(size=300_000) for c in [*range(59), "y"]}}, copy=False)
def peak_after(rows):
    overrides = {{"epochs": 1, "layer.data.store_conf.stream": {stream}}}
    lamina.train({TABLE_JOB!r}, rows, overrides=overrides)
    return int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) * 1024
before = peak_after(frame[:1000])
print((peak_after(frame) - before) / (8 * frame.size))
"""
    assert float(subprocess.check_output([sys.executable, "-c", program])) < most


def test_types_decide_what_the_text_would_not():
    codes = np.tile([5, 1, 3, 9], 25)
    y = np.where(codes == 3, 10.5, 0.25)  # No line through the codes fits it.
    for column, fits in [(pd.Categorical(codes), True), (codes.astype(str), True), (codes, False)]:
        table = pd.DataFrame({"x": column, "y": y})
        model = lamina.train(
            TABLE_JOB, table, overrides={"layer.data.table_conf.task": "REGRESS", "epochs": 200}
        )
        assert (np.abs(model.predict(table) - y).max() < 0.5) == fits


@pytest.mark.parametrize("labels", [[False, True], [3, 7], ["3", "7"], ["NA", "None"]])
def test_labels_come_back_as_they_were_given(labels):
    x = np.random.default_rng(0).normal(size=60)
    y = [labels[int(v > 0)] for v in x]
    lamina.fit({"x": x, "y": y}, "y", test_share=0, **QUICK).save("model")
    predicted = lamina.predict("model", {"x": [-2.0, 2.0]}).tolist()
    assert predicted == labels and type(predicted[0]) is type(labels[0])


def test_keywords_are_the_flags(frame):
    table = frame.assign(double=2 * frame.visits.fillna(0) + np.linspace(0, 1, ROWS))
    model = lamina.fit(
        table[:150],
        ["double", "churned"],
        test=table[150:],
        drop=["joined"],
        column={"visits": "number"},
        quantiles=[0.1, 0.9],
        seed=3,
        workspace="run",
        overrides={"name": "mine"},
        threads=1,
        **QUICK,
    )
    predicted = model.predict(table.drop(columns="joined"))
    assert predicted.shape == (ROWS, 2) and set(predicted[:, 1]) == {"no", "yes"}
    assert len(model.outputs(table)) == 3
    assert {"model.safetensors", "report.html", "test_predictions.csv"} <= set(os.listdir("run"))


def test_mistakes(frame, fitted):
    with pytest.raises(lamina.Error, match='did you mean "churned"'):
        lamina.fit(frame, "churnd")
    with pytest.raises(TypeError, match='did you mean "effort"'):
        lamina.fit(frame, "churned", efort="quick")
    with pytest.raises(lamina.Error, match=r":4: column 1 .*finite"):
        lamina.fit(frame.assign(spend=[1.5, 2, 3, np.inf, *frame.spend[4:]]), "churned")
    with pytest.raises(lamina.Error, match='lacks the column "plan"'):
        fitted.predict(frame.drop(columns="plan"))
    for table in (
        frame[:0],
        pd.DataFrame(),
        {"a": [1, 2], "churned": [1]},
        None,
        3,
        pa.chunked_array([[1]]),
        frame.spend,
    ):
        with pytest.raises(lamina.Error):
            lamina.fit(table, "churned")
    with pytest.warns(lamina.LaminaWarning, match='column "nested" has the Arrow type'):
        fitted.predict(frame.assign(nested=[[1]] * ROWS))
    assert fitted.predict(frame[:0]).shape == (0,)


def test_ctrl_c_stops_a_search(frame):
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        lamina.fit(pd.concat([frame] * 100), "churned", effort="best")


def test_a_row_as_a_series_and_binned_numbers(frame, fitted):
    assert_array_equal(fitted.predict_proba(frame.iloc[5]), fitted.predict_proba(frame[5:6]))
    x = np.linspace(0, 3, 90)
    binned = pd.DataFrame({"x": x, "y": pd.cut(x, [-1, 1.5, 3])})
    assert lamina.fit(binned, "y", **QUICK).predict({"x": [0, 3]}).tolist() == [
        "(-1.0, 1.5]",
        "(1.5, 3.0]",
    ]
    with pytest.raises(lamina.Error, match="not its values"):
        lamina.fit(frame, frame.churned)
    with pytest.raises(lamina.Error, match="collect"):
        fitted.predict(pl.from_pandas(frame).lazy())


def test_fine_tuning_on_a_frame_of_texts():
    table = pd.DataFrame(
        {
            "text": [f"the {word} one {i}" for i in range(20) for word in ("good", "bad")],
            "label": [1, 0] * 20,
        }
    )
    model = lamina.fit(
        table, "label", from_=Path(__file__).parents[1] / "huggingface/models/bert", device="cpu"
    )
    assert os.listdir() == [] and sorted(model.classes) == [0, 1]
    for rows in (table, table.to_dict("records"), table.text):
        assert_array_equal(model.predict_proba(rows), model.predict_proba(table.text.tolist()))
    with pytest.raises(lamina.Error, match="row 2 is None"):
        model.predict(["a", None])
