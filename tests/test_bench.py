"""`clconv bench`, and the ways to give it problems."""

import csv
import re
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CRASH, ROOT, crash, layer
from test_contract import EDGES
from test_tune import once

from clconv.errors import InputError
from clconv.parse import keys, tables
from clconv.problem import Transpose

pytestmark = pytest.mark.usefixtures("no_records", "two_children")

TRANSPOSES = [
    Transpose((3, 4, 5), (2, 0, 1), np.dtype(dtype))
    for dtype in ("u1", "?", "c16", "V3", "S5", "U2", "M8[M]", "m8[m]")
] + [Transpose((3, 4), (1, 0), np.dtype("c8"), conjugate=True, scale=2)]
TABLE = (
    "name,batch,channels,size,filters,kernel,stride,pad\nfirst,2,3,20x24,8,3x3,2,1\nlong,1,4,4096,4,9,1,4\n"
)
LAYERS = [("first", layer(2, 3, 8, (20, 24), 3, 2, pad=1)), ("long", layer(1, 4, 4, (4096,), 9, pad=4))]


@pytest.mark.parametrize("problem", [*EDGES.values(), *TRANSPOSES], ids=lambda problem: problem.key)
def test_the_word_that_explain_prints_is_read_back(problem):
    assert keys.parse(problem.key) == problem


def test_a_problem_may_be_typed_loosely():
    assert keys.parse(" NCHW = 2X3X8X8/OIHW=4x3x3x3/ReLU/pad=Same/") == layer(
        2, 3, 4, (8, 8), 3, pad=1, relu=True
    )
    assert keys.parse("Transpose=3x4") == Transpose((3, 4), (1, 0), np.dtype("f4"))


@pytest.mark.parametrize(
    ("word", "phrase"),
    [
        ("resnet50", "such as nchw="),
        ("nchw=1x3x8x8/oihw=4x5x3x3", "has 3 channels"),
        ("nchw=1x3x8x8/oihw=4x3x3x3/strid=2", "'strid' does not belong"),
        ("nchw=1x3x8x8/oihw=4x3x3x3/pad=1/pad=2", "twice"),
        ("nchw=0x3x8x8/oihw=4x3x3x3", "from 1, not 0"),
        ("transpose=1,000x3", "no commas"),
        ("transpose=3x4/object", "no fixed size"),
        ("transpose=3x4/flot32", "not a type"),
        ("transpose=3x4/axes=0,0", "not an order"),
    ],
)
def test_a_bad_problem_is_refused_with_its_cause(clconv, no_device_work, word, phrase):
    clconv(f"bench {word}").assert_refused(word, phrase)


@pytest.mark.parametrize(
    ("word", "phrase"), [("transpose=1x7", "nothing to time"), ("transpose=9999999x9999999", "only")]
)
def test_a_problem_that_cannot_be_timed_is_refused_before_any_other_is_begun(clconv, word, phrase):
    outcome = clconv(f"bench transpose=30x70 {word}")
    outcome.assert_refused(phrase)
    assert outcome.out == ""


PIECES = "nchw oihw hw transpose axes pad stride groups scale bias void str M8[ = = / / x x , : 0 1 3 -1 99"


@settings(max_examples=300)
@given(st.sampled_from(["", "hw=5x5/hw=3x3/", "transpose=2x3/"]), st.lists(st.sampled_from(PIECES.split())))
def test_any_word_is_read_or_refused(start, pieces):
    with suppress(InputError):
        problem = keys.parse(start + "".join(pieces))
        assert keys.parse(problem.key).key == problem.key


@pytest.mark.parametrize(
    "saved",
    [
        TABLE.encode(),
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace("\n", "\r").encode(),
        TABLE.replace(",", "\t").encode("utf-16"),
        f"sep=;\nGrößen der Schichten;;\n;;\n{TABLE.replace(',', ';')};;;\n\n".encode("cp1252"),
        TABLE.replace(",", " , ")
        .replace("pad", "Padding")
        .replace("size", "SIZE")
        .replace("x", " X ")
        .encode(),
        TABLE.replace("x", "\N{MULTIPLICATION SIGN}").replace(",2,", ",2.0,").replace("\n", ",,\n").encode(),
        "\n".join(",".join(f'"{c}"' for c in line.split(",")[::-1]) for line in TABLE.splitlines()).encode(),
        TABLE.replace("4096", "4.096E+03").replace(",8,", ',"8,00e0",').replace(",9,", ",9E+00,").encode(),
        *(TABLE.replace("x", "\N{MULTIPLICATION SIGN}").encode(page) for page in ("cp1250", "euc_jp", "gbk")),
        *(f"Слои\n{TABLE}".encode(unmarked) for unmarked in ("utf-16-le", "utf-16-be")),
        TABLE.replace("3x3", "3").replace("long,1,", "long,,").encode(),
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(tmp_path, saved):
    (tmp_path / "t.csv").write_bytes(saved)
    assert tables.read(tmp_path / "t.csv") == LAYERS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "mac-roman"])
def test_no_break_spaces_are_spaces(tmp_path, encoding):
    (tmp_path / "t.csv").write_text(TABLE.replace(",", "\N{NO-BREAK SPACE},"), encoding)
    assert tables.read(tmp_path / "t.csv") == LAYERS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "cp1252"])
def test_a_layer_keeps_its_name(tmp_path, encoding):
    (tmp_path / "t.csv").write_text(TABLE.replace("first", "Entrée €"), encoding)
    assert tables.read(tmp_path / "t.csv")[0][0] == "Entrée €"


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (TABLE.replace("4096", '"4,096"'), "line 3: size takes"),
        (TABLE.replace("4096", "4.096"), "line 3: size takes"),
        (TABLE.replace(",8,", ",3.25E+01,"), "line 2: filters takes a whole number"),
        (TABLE.replace("4096", "4,096"), "line 3 has more cells"),
        (TABLE.replace("3x3", "3x3x3"), "line 2: size and kernel"),
        (TABLE.replace(",8,", ",,"), "line 2: The filters"),
        (TABLE.replace("stride", "pad"), "two columns named pad"),
        (TABLE.replace("kernel", "taps"), "no header row"),
        (TABLE.splitlines()[0], "no rows"),
        (TABLE + "\n" * 2**20, "the limit"),
        ("", "no header row"),
    ],
    ids=range(11),
)
def test_a_table_that_is_unclear_is_refused_with_its_line(clconv, no_device_work, text, phrase):
    Path("t.csv").write_text(text)
    clconv("bench --shapes t.csv").assert_refused("t.csv", phrase)


def test_a_column_that_is_not_used_is_named_since_it_may_be_a_slip():
    with pytest.warns(UserWarning, match="not used: strid"):
        tables.parse(TABLE.replace("stride", "strid"), "t.csv")


@pytest.mark.parametrize(
    ("net", "count", "first", "last"),
    [
        ("resnet50", 23, layer(1, 3, 64, (224, 224), 7, 2, pad=3), layer(1, 512, 512, (7, 7), 3, pad=1)),
        ("VGG16", 9, layer(1, 3, 64, (224, 224), 3, pad=1), layer(1, 512, 512, (14, 14), 3, pad=1)),
        ("mobilenetv2", 30, layer(1, 3, 32, (224, 224), 3, 2, pad=1), layer(1, 320, 1280, (7, 7), 1)),
        ("unet3d", 12, layer(1, 1, 32, (64,) * 3, 3, pad=1), layer(1, 32, 2, (64,) * 3, 1)),
    ],
)
def test_a_network_lists_each_of_its_different_layers_once(net, count, first, last):
    problems = [problem for _, problem in tables.net(net)]
    assert (len(set(problems)), problems[0], problems[-1]) == (count, first, last)
    assert len(problems) == count


def test_the_benchmarks_own_table_is_read():
    layers = dict(tables.read(ROOT / "benchmarks" / "shapes.csv"))
    assert layers["resnext-g32"] == layer(32, 256, 256, (28, 28), 3, pad=1, groups=32)


def test_bench_times_every_solver_and_writes_json_csv_and_a_chart(clconv):
    name = "=1+1 $\\frac [red]"
    Path("t.csv").write_text(f"name,channels,size,filters,kernel,pad\n{name},1,5x7,1,3,1\n")
    result = clconv("bench transpose=30x70 --shapes t.csv --batch 2 --json --report r.csv --plot p.svg").json
    np.save("x.npy", np.ones((2, 1, 5, 7), "f4"))
    auto = clconv("run x.npy w.npy --pad 1 --dry-run --json").json
    layers = [row for row in result["results"] if row["name"] == name]

    assert [(row["solver"], row["problem"]) for row in layers if row["auto"]] == [
        (auto["solver"], auto["problem"])
    ]
    assert len(layers) == 19
    needs = "tensor cores|warpgroups|copy engine|only tf32|a CPU|the layout|a multiple of|chunks of"
    for row in (row for row in layers if not re.search(needs, str(row["declined"]))):
        assert row["gflop_per_s"] == pytest.approx(2 * 2 * 35 * 9 / row["ms"] / 1e6)
        assert row["gb_per_s"] == pytest.approx(4 * (70 + 9 + 70) / row["ms"] / 1e6)
        assert row["share_of_limit"] >= row["gb_per_s"] / result["limits"]["gb_per_s"]
        assert 0 < row["error"] < 3e-6
    (square,) = (row for row in result["results"] if row["solver"] == "transpose-square")
    assert (square["ms"], square["declined"]) == (None, "needs a square matrix; this one is 30 x 70")

    saved = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
    assert (len(saved), saved[-1]["name"], float(saved[6]["ms"])) == (25, f"'{name}", layers[0]["ms"])
    assert {problem.key for _, problem in tables.read(Path("r.csv"))} == {row["problem"] for row in saved}
    assert name in Path("p.svg").read_text()


def test_a_solver_that_crashes_is_reported_among_the_others(clconv, monkeypatch):
    once(monkeypatch, "measure", crash)
    outcome = clconv("bench transpose=30x70 transpose=70x30")

    outcome.assert_refused("failed on transpose=30x70", CRASH, code=1)
    assert outcome.out.count("fails: The driver crashed") == 1
    assert [word for word in ("of limit", "(auto)", "inplace", "auto takes") if word not in outcome.out] == []


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--plot p.gif", ".png, .svg or .pdf"),
        ("--report t.csv --force", "own files"),
        ("--plot p.png", "pip"),
    ],
)
def test_an_output_that_cannot_be_made_is_refused_first(clconv, no_device_work, monkeypatch, flags, phrase):
    Path("t.csv").write_text(TABLE)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    clconv(f"bench --shapes t.csv {flags}").assert_refused(phrase)
