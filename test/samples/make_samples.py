"""Write the tables, images and arrays of this folder, with the libraries that people use.

It needs the packages in requirements.txt. The data is made up.
"""

import datetime as dt
import json
import os
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
import xlsxwriter
from numpy.typing import NDArray
from PIL import Image, ImageOps


def one_table_in_every_format() -> None:
    random = np.random.default_rng(0)
    rows = 40
    start = pd.Timestamp("2021-03-01")
    table = pd.DataFrame(
        {
            "count": pd.array(random.integers(-5, 50, rows), dtype="Int64"),
            "size": random.normal(0, 300, rows).round(3),
            "town": pd.Categorical(random.choice(["Zürich", 'A "b", c', "東京", "x\ny"], rows)),
            "zip": random.choice(["01234", "00501", "90210"], rows),
            "member": random.random(rows) < 0.5,
            "day": start + pd.to_timedelta(random.integers(0, 900, rows), "D"),
            "seen": start + pd.to_timedelta(random.integers(0, 10**7, rows), "s"),
            "kind": random.choice(["a", "b", "c"], rows),
        }
    )
    for row, column in enumerate(["count", "size", "town", "day", "size"]):
        table.loc[3 * row, column] = None
    table.to_csv("same/pandas.csv", index=False)
    table.set_index("count").to_parquet("same/pandas-indexed.parquet", compression="gzip")
    table.to_parquet("same/pandas.parquet", row_group_size=25)
    pd.DataFrame({"rain": [7, 3]}, pd.RangeIndex(1960, 1970, 5, name="year")).to_parquet(
        "years.parquet"
    )
    table.to_json("same/pandas.jsonl", orient="records", lines=True, date_format="iso")
    table.to_json("same/pandas.json", orient="records", date_format="iso")
    table.to_excel("same/openpyxl.xlsx", index=False, engine="openpyxl")
    table.to_excel("same/xlsxwriter.xlsx", index=False, engine="xlsxwriter", startrow=2, startcol=1)
    polars = pl.from_pandas(table).with_columns(pl.col("day").cast(pl.Date))
    polars.write_ndjson("same/polars.jsonl")
    polars.write_excel("same/polars.xlsx")
    polars.with_columns(pl.col("size").cast(pl.Decimal(9, 3))).write_parquet("same/polars.parquet")
    with open("same/python.jsonl", "w") as file:
        for record in table.astype(object).replace({pd.NA: None, pd.NaT: None}).to_dict("records"):
            print(json.dumps(record, default=str), file=file)


def tables_of_every_kind() -> None:
    noon = dt.datetime(2020, 1, 31, 12, 30, 5)
    columns = {
        "long": pa.array([2**63 + 1, None], pa.uint64()),
        "single": pa.array([0.1, float("nan")], pa.float32()),
        "double": [12345678901.0, float("-inf")],
        "decimal": pa.array([Decimal("-12.30"), None], pa.decimal128(6, 2)),
        "coded": pa.array(["b", None]).dictionary_encode(),
        "bytes": [b"text", None],
        "nothing": pa.nulls(2),
        "day": [dt.date(1969, 12, 31), None],
        "time": [dt.time(7, 30), dt.time(0, 0, 1, 500000)],
        "stamp": pa.array([noon, dt.datetime(2020, 2, 1)], pa.timestamp("ns")),
        "zoned": pa.array([noon, None], pa.timestamp("ms", "Europe/Paris")),
        "span": pa.array([dt.timedelta(hours=26), -dt.timedelta(seconds=90)], pa.duration("us")),
        "place": [{"x": 1, "in": {"y": True}}, None],
        "list": [[1, 2], []],
    }
    pq.write_table(pa.table(columns), "kinds.parquet", write_statistics=False)

    book = openpyxl.Workbook()
    book.active.title = "Empty"
    hidden = book.create_sheet("Hidden")
    hidden.append(["secret"])
    hidden.sheet_state = "hidden"
    sheet = book.create_sheet("Data & more")
    sheet.append(["group", "time", "span", "zip", "share", "sum", "day"])
    sheet.append(["a", dt.time(7, 30), dt.timedelta(hours=26), 501, 0.125, "=1+1", noon])
    sheet.append([None, None, None, 90210, 1e-7, "=2+2", dt.date(1900, 2, 28)])
    sheet["D2"].number_format = sheet["D3"].number_format = "00000"
    sheet["E2"].number_format = "0%"
    sheet["J9"].number_format = "0.00"
    sheet.merge_cells("A2:A3")
    book.create_sheet("2024").append(["only"])
    book.save("kinds.xlsx")

    for name, results in [("computed", [2, 0]), ("uncomputed", [0, 0])]:
        with xlsxwriter.Workbook(f"{name}.xlsx", {"date_1904": True}) as other:
            page = other.add_worksheet()
            page.write_row(0, 0, ["day", "result"])
            for row, result in enumerate(results, 1):
                page.write_datetime(row, 0, noon, other.add_format({"num_format": 22}))
                page.write_formula(row, 1, f"=4-{2 * row}", None, result)


def images() -> None:
    """expected.npz has each image's planes on the scale of 0 to 255, laid on white."""
    random = np.random.default_rng(1)
    samples = random.integers(0, 256, (6, 7, 4), np.uint8)
    deep = random.integers(0, 65536, (18, 19, 3), np.uint16)
    rgba = Image.fromarray(samples)
    rgb = rgba.convert("RGB")
    expected: dict[str, NDArray[np.float32]] = {}

    def expect(name: str, pixels: NDArray[Any]) -> None:
        pixels = np.atleast_3d(pixels).astype(np.float32)
        expected[name] = np.broadcast_to(pixels, (*pixels.shape[:2], 3)).transpose(2, 0, 1)

    def save(name: str, image: Image.Image, **options: Any) -> None:
        image.save(f"images/{name}", **options)
        read = ImageOps.exif_transpose(Image.open(f"images/{name}")).convert("RGBA")
        white = Image.new("RGBA", read.size, "white")
        expect(name, np.asarray(Image.alpha_composite(white, read))[..., :3])

    turned = Image.Exif()
    turned[0x0112] = 6
    for extension, modes in [
        ("png", "RGBA LA"),
        ("bmp", "1 L P RGB"),
        ("tif", "1 L LA P RGB RGBA CMYK"),
        ("webp", "RGB RGBA"),
    ]:
        for mode in modes.split():
            source = rgba if "A" in mode else rgb
            save(
                f"{mode.lower()}.{extension}",
                source.quantize(9) if mode == "P" else source.convert(mode),
            )
    save("palette-alpha.png", rgba.quantize(9))
    save("keyed.png", rgb, transparency=tuple(samples[0, 0, :3].tolist()))
    save("lossless.webp", rgba, lossless=True)
    save("turned.webp", rgb, exif=turned)
    save("frames.webp", rgb, save_all=True, append_images=[rgb.rotate(180)], lossless=True)
    save("pages.tiff", rgb, save_all=True, append_images=[rgb.rotate(180)])
    save("lzw.tif", rgb, compression="tiff_lzw")
    save("fax.tif", rgb.convert("1"), compression="group4")
    save("jpeg.tif", rgb.convert("YCbCr"), compression="jpeg")
    save("rgb.jfif", rgb)
    save("cmyk.jpg", rgb.convert("CMYK"))
    for mode in ["RGB", "CMYK"]:
        rgb.convert(mode).save(f"images/turned-{mode.lower()}.tif", exif=turned)
        expect(f"turned-{mode.lower()}.tif", np.rot90(np.asarray(rgb), -1))
    for name in ["deep.png", "deep.tif"]:
        Image.fromarray(deep[..., 0]).save(f"images/{name}")
        expect(name, deep[..., 0] / 257)
    layouts: dict[str, tuple[NDArray[np.uint16], dict[str, Any]]] = {
        "deep-tiles.tif": (deep, {"tile": (16, 16), "byteorder": ">"}),
        "deep-planes.tif": (
            deep.transpose(2, 0, 1),
            {"planarconfig": "separate", "rowsperstrip": 5},
        ),
    }
    for name, (stored, options) in layouts.items():
        tifffile.imwrite(f"images/{name}", stored, photometric="rgb", compression="zlib", **options)
        expect(name, deep / 257)
    depths = samples[..., 0].astype(np.float32) / 100 - 1
    Image.fromarray(depths).save("images/float.tif")
    expect("float.tif", depths)
    np.savez_compressed("expected.npz", **expected)
    tifffile.imwrite(
        "bands.tif", samples[..., [0, 1, 2, 3, 0]], planarconfig="contig", photometric="minisblack"
    )
    rgb.save("unread.gif")


def arrays() -> None:
    x = np.arange(24, dtype=np.float32).reshape(6, 4)
    np.savez("stored.npz", x=x, y=np.arange(6) % 3, names=np.array(["a", "b"]))
    np.savez_compressed("packed.npz", np.asfortranarray(x.astype(">i2")))


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    for folder in ["same", "images"]:
        Path(folder).mkdir(exist_ok=True)
    one_table_in_every_format()
    tables_of_every_kind()
    images()
    arrays()
