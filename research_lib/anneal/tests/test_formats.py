import bz2
import csv
import gzip
import io
import lzma
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from research_lib import anneal
from research_lib.anneal import formats
from research_lib.anneal.formats import reader
from research_lib.anneal.formats.parsing import sheet

from .helpers import all_states, quadratic

SAMPLES = Path(__file__).parent / "samples"
with (SAMPLES / "awkward/expected.csv").open() as table:
    AWKWARD = {row["file"]: row["optimum"] for row in csv.DictReader(table)}
AWKWARD_ERRORS = {
    "truncated.txt": "5 edges were promised and 3 found",
    "zero-index.txt": "line 2: .* counts from 1",
    "nan.csv": "line 1, column 2",
    "ragged.csv": "line 2 has 2 values",
    "huge-header.txt": "size limit",
}

# One QUBO in each format.
Q = np.array([[1.5, -4.5, 0], [0, -1, 3], [0, 0, -0.75]])
FILES = {
    "q.sparse": ("biqmac", "3 5\n1 1 1.5\n1 2 -2.25\n2 2 -1\n2 3 1.5\n3 3 -0.75\n"),
    "q.txt": ("orlib", "1\n3 5\n1 1 1.5\n1 2 -2.25\n2 2 -1\n2 3 1.5\n3 3 -0.75\n"),
    "q.qubo": ("qbsolv", "c a\np qubo 0 3 3 2\n0 0 1.5\n1 1 -1\n2 2 -0.75\nc b\n0 1 -4.5\n1 2 3\n"),
    "q.coo": ("coo", "0 0 1.5\n1 0 -4.5\n1 1 -1\n1 2 3\n2 2 -0.75\n"),
    "q.qs": ("qs", "3 5\n1 1 1.5\n1 2 -2.25\n2 2 -1\n2 3 1.5\n3 3 -0.75\n"),
    "q.csv": ("csv", "1.5 -4.5 0\n0 -1 3\n0 0 -0.75\n"),
}
SYMMETRIC = "%%MatrixMarket matrix coordinate real symmetric\n"
SAVED_AS = {
    "clean": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode(), 1),
    "xz": lambda text: lzma.compress(text.encode()),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "latin title": lambda text: f"Modèle 7\n\n{text}".encode("cp1252"),
    "comments": lambda text: f"# 1 2 3\n{text}% end".encode(),
    "upper case": lambda text: text.upper().encode(),
    "empty rows": lambda text: text.replace("\n", "\n \n").encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "commas": lambda text: text.replace(" ", ", ").encode(),
    "padded rows": lambda text: text.replace(" ", ",").replace("\n", ",,\n,,,\n").encode(),
    "decimal commas": lambda text: text.replace(".", ",").encode(),
    "semicolons": lambda text: text.replace(" ", ";").replace(".", ",").encode(),
    "quoted": lambda text: re.sub(r"\S+", r'"\g<0>"', text).replace(" ", ",").encode(),
    "exponents": lambda text: re.sub(r"[\d.]+", lambda x: f"{float(x[0]):.18e}", text).encode(),
    "dashes": lambda text: text.replace("-", "\u2013").encode(),
    "typeset minus": lambda text: text.replace("-", "\u2212").encode(),
}


def check_is(problem, matrix):
    states = all_states(len(matrix))
    assert problem.value(states).tolist() == quadratic(matrix, states).tolist()


@pytest.mark.parametrize("name", [name for name in AWKWARD if name not in AWKWARD_ERRORS])
def test_awkward_files_give_their_optimum(device, name):
    problem = anneal.read(SAMPLES / "awkward" / name)
    optimum = pytest.approx(float(AWKWARD[name]), rel=1e-14, abs=0)
    assert anneal.solve_exact(problem).value == optimum
    for seed in range(3):
        assert anneal.solve(problem, sweeps=300, seed=seed, device=device).value == optimum


@pytest.mark.parametrize("name", [name for name, optimum in AWKWARD.items() if optimum == "error"])
def test_awkward_files_give_their_error(name):
    with pytest.raises(ValueError, match=AWKWARD_ERRORS[name]):
        anneal.read(SAMPLES / "awkward" / name)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(read, name, form):
    format, text = FILES[name]
    problem = read(name, SAVED_AS[form](text))
    check_is(problem, Q)
    assert (problem.format, problem.sense) == (format, "max" if format == "orlib" else "min")


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_graph_reads_the_same_however_it_was_saved(read, form):
    problem = read("G0", SAVED_AS[form]("4 3\n1 2 1.5\n3 2 -1\n1 3 2\n"))
    assert (problem.format, problem.sense, problem.n) == ("gset", "max", 4)
    assert problem.value([[1, 0, 0, 0], [0, 1, 0, 0]]).tolist() == [3.5, 0.5]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("a,b,c\n1.5,-4.5,0\n0,-1,3\n0,0,-0.75", "abc"),
        (",a,b,c\na,1.5,-4.5,0\nb,0,-1,3\nc,0,0,-0.75", "abc"),
        ("name,c,a,b\na,0,1.5,-4.5\nb,3,0,-1\nc,-0.75,0,0", "abc"),
        (",0,1,2\n0,1.5,-4.5,0\n1,0,-1,3\n2,0,0,-0.75", range(3)),
        (",2,0,1\n0,0,1.5,-4.5\n1,3,0,-1\n2,-0.75,0,0", range(3)),
        (",i,j,value\n0,0,0,1.5\n1,0,1,-4.5\n2,1,1,-1\n3,1,2,3\n4,2,2,-0.75", range(3)),
        (
            ",source,target,c\nsource,1.5,-4.5,0\ntarget,0,-1,3\nc,0,0,-0.75",
            ["source", "target", "c"],
        ),
        ("Q,1,2,3\n1,1.5,-4.5,0\n2,0,-1,3\n3,0,0,-0.75", range(3)),
        ("0,1,2\n1.5,-4.5,0\n0,-1,3\n0,0,-0.75", range(3)),
        (",1.5,-4.5,0\n,0,-1,3\n,0,0,-0.75", range(3)),
        ("i,j,bias\n0,0,1.5\n0,1,-4.5\n1,1,-1\n1,2,3\n2,2,-0.75", range(3)),
    ],
)
def test_tables_with_headers(read, text, labels):
    problem = read("q.csv", text)
    check_is(problem, Q)
    assert list(problem.labels) == list(labels)


@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
@pytest.mark.parametrize("matrix", [Q, Q + Q.T, (4 * Q).astype(int)], ids=["upper", "both", "int"])
def test_matrix_market_as_scipy_writes_it(read, form, matrix):
    file = io.BytesIO()
    scipy.io.mmwrite(file, form(matrix), comment="3 4 5")
    check_is(read("q.mtx", file.getvalue()), matrix)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_npy(read, pack):
    def saved(array):
        file = io.BytesIO()
        np.save(file, array)
        return file.getvalue()

    for array in Q, np.asfortranarray(Q), Q.astype(">f4"):
        check_is(read("q.npy", pack(saved(array))), Q)
    for damaged in saved(Q)[:-8], saved(np.array([[{}]])):
        with pytest.raises(ValueError, match=r"not a whole \.npy"):
            read("q.npy", pack(damaged))


@pytest.mark.parametrize(
    "line",
    ['# vartype="SPIN"', "# vartype SPIN", "vartype=spin", '"# vartype=SPIN",,', "vartype,SPIN"],
)
def test_spins_are_seen_however_they_are_declared(read, line):
    assert read("q.txt", f"{line}\n0,0,1\n0,1,2").value([-1, 1]) == -3


def test_three_entries_under_any_heading_that_ends_in_their_value(read):
    check_is(read("q.csv", "var1,var2,Bias\n0,0,5\n1,1,7\n0,1,-1"), [[5, -1], [0, 7]])


def test_a_matrix_market_array_with_decimal_commas(read):
    text = "%%MatrixMarket matrix array real general\n2 2\n0,5\n1,5\n2,5\n3,5"
    check_is(read("q.mtx", text), [[0.5, 2.5], [1.5, 3.5]])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("label", ["é", "€", "ÉÉ", "½", "Zürich"])
def test_one_accented_label_is_enough_to_tell_the_encoding(read, encoding, label):
    for above in "", "# a long comment\n" * 15_000:
        assert read("q.csv", f"{above}a,{label}\n1,2\n3,4".encode(encoding)).labels == ["a", label]


def test_rows_and_columns_of_a_matrix_need_few_entries_on_the_diagonal(read):
    check_is(read("q.csv", "row,col,q\n0,0,5\n0,2,1\n1,2,-1"), [[5, 0, 1], [0, 0, -1], [0, 0, 0]])


def test_a_new_format_is_one_new_file(read, tmp_path, monkeypatch, request):
    (tmp_path / "fields.py").write_text(
        """
import re

import numpy as np

from .file import Format


def read(file):
    return file.matrix_problem(np.diag(file.sheet.table(1, 1).ravel()))


FORMAT = Format(read, re.compile(rb"^FIELDS"), (".fields",))
"""
    )
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    reader._formats.cache_clear()
    request.addfinalizer(reader._formats.cache_clear)
    request.addfinalizer(lambda: sys.modules.pop(f"{formats.__name__}.fields"))
    by_header = read("q.txt", gzip.compress(b"FIELDS\n2\n-3"))
    by_suffix = read("q.fields", "\n2\n-3")
    by_name = read("q.txt", "\n2\n-3", format="fields")
    for problem in by_header, by_suffix, by_name:
        check_is(problem, np.diag([2, -3]))
        assert problem.format == "fields"


def test_a_dash_in_a_label_stays(read):
    assert read("q.csv", ",A\u2013B,C\nA\u2013B,1,2\nC,3,4").labels == ["A\u2013B", "C"]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_quoted_labels_stay_whole(read, separator, end):
    labels = ["unit\nA", 'a "b"\n\n# 2\n1,2', "no. # 3"]
    file = io.StringIO()
    rows = [["", *labels], *([label, *row] for label, row in zip(labels, Q.tolist(), strict=True))]
    csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    text = '5" disks, "draft\n' + file.getvalue().replace("\r", "")
    problem = read("q.csv", text.replace("\n", end))
    check_is(problem, Q)
    assert problem.labels == labels
    with pytest.raises(ValueError, match="line 13, column 4"):
        read("q.csv", text.replace("-0.75", "x"))


def test_options_settle_what_a_file_leaves_open(read):
    assert read("q.csv", "1,250;0\n0;0", decimal=",").value([1, 1]) == 1.25
    assert read("q.csv", "1,250;0\n0;0", decimal=".").value([1, 1]) == 1250
    assert read("q.csv", "1.250;0\n0;0,5").value([1, 1]) == 1250.5
    assert read("q.csv", "0,2\n2,0", kind="maxcut").value([1, 0]) == 2
    assert read("q.csv", "1,2\n0,0", kind="ising").value([-1, 1]) == -3
    assert read("q.coo", "# vartype=SPIN\n0 0 1\n0 1 2").value([-1, 1]) == -3
    assert read("q.txt", "2\n1 1\n1 1 5\n1 1\n1 1 7", index=1, sense="min").value([1]) == 7
    assert read("g.txt", "3 2\n1 2\n2 3").value([0, 1, 0]) == 2


@pytest.mark.parametrize(
    ("name", "text", "options", "cause"),
    [
        ("q.txt", "2 2\n1 1 3\n1 2 4", {}, 'format="biqmac" or format="gset"'),
        ("q.txt", "0 0 1\n1 1 1\n0 1 2", {}, 'format="csv" or format="coo"'),
        ("q.txt", "0 1 1\n1 2 1", {}, 'kind="maxcut"'),
        ("q.txt", "2\n1 1\n1 1 5\n1 1\n1 1 7", {}, "index=0 to index=1"),
        ("q.txt", "2\n1 1\n1 1 5\n1 1 6\n1 1\n1 1 7", {"index": 0}, "line 4"),
        ("q.txt", "2\n1 1\n1 1 5", {"index": 1}, "cut short"),
        ("q.txt", "2 1\n1 2 1\n1 2 1", {}, "1 edges were promised and 2 found"),
        ("q.txt", "2 1\n\n1 3 1", {}, "line 3: 3 is not a variable"),
        ("q.txt", "2 99999999999999\n1 2 1", {}, "promised"),
        ("q.txt", "2 1\n1 2 1", {"index": 1}, "one problem"),
        ("q.txt", "2 1\n1 2 1", {"format": "gset", "kind": "qubo"}, "does not apply"),
        ("q.txt", "2 1\n1 2 1", {"format": "xml"}, "format must be"),
        ("q.csv", "1,250;0\n0;0", {}, 'line 1.*decimal=","'),
        ("q.csv", "1.5;0\n0;0,5", {}, "line 2, column 2"),
        ("q.csv", "1,,3\n4,5,6\n7,8,9", {}, "line 1, column 2: the cell is empty"),
        ("q.csv", "1,2,3\n4,5,6", {}, "square"),
        ("q.csv", "name,a,b\na,1,2\nb,3,4\nTotal,4,6", {}, "not 3 rows of 2"),
        ("q.csv", "a,1,5\nb,3,4\nc,4,6", {}, "not 3 rows of 2"),
        ("q.csv", ",2,7\n3,4,5\n1,1,1", {}, "line 1, column 1: the cell is empty"),
        ("q.csv", "i,j,bias\n0,0,n/a\n0,1,2", {}, "line 2, column 3"),
        ("q.coo", "0,0,1\n#N/A,1,2", {}, "line 2, column 1"),
        ("q.coo", "0,0,-100\n0 1 2\n1 1 -3\n1 2 1\n2 2 4", {}, "line 1"),
        ("q.coo", "a b -100\n0 1 2", {}, "line 1, column 1"),
        ("q.csv", "1,2,3\n2,3,7\n1,3,9\n3,4,1", {}, 'format="csv" or format="coo"'),
        ("q.csv", "from,to,weight\n0,1,5\n1,2,7\n0,2,9", {}, 'kind="maxcut"'),
        ("q.csv", "1,,\n2,3,\n4,5,6", {}, "line 1 has 1 values"),
        ("q.csv", "", {}, "empty"),
        ("q.csv", "source,target,weight\n0,0,\n0,1,2", {"kind": "qubo"}, "line 2 has 2 values"),
        ("q.txt", "0e0 1e0 1e0\n1e0 2e0 1e0", {}, 'kind="maxcut"'),
        ("q.txt", "0e0 0e0 1e0\n1e0 1e0 1e0\n0e0 1e0 2e0", {}, 'format="csv" or format="coo"'),
        ("q.txt", "4 4 4\n1 1 2\n1 2 -3\n2 3 1\n4 4 -1", {}, "line 1 may give sizes"),
        ("q.txt", "0 1\n1 2\n0 2\n2 3", {}, 'kind="maxcut"'),
        ("q.txt", "0\n2 1\n1 1 1", {}, "says that it holds 0"),
        ("q.csv", ",a,b,c\nb,1,2,3\nA,4,5,6\nc,7,8,9", {}, "'A' labels only one"),
        ("q.coo", "x0 x0 -1\noffset 3\n0 0 1", {}, "line 1, column 1"),
        ("q.mtx", f"{SYMMETRIC}2 2 3\n1 1 1\n1 2 3\n2 1 3", {}, "both triangles"),
        ("q.csv", "only words", {}, "no rows of numbers"),
        ("q.coo", "0 0 1\n0 1.5 2", {}, "line 2: 1.5 is not a variable"),
        ("q.coo", "O 0 1\n0 1 2", {}, "line 1, column 1"),
        ("q.coo", "0 99999999999 1", {}, "size limit"),
        ("q.coo", "0 0 1e999", {}, "finite"),
        ("q.mtx", "%%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1", {}, "kind="),
        ("q.mtx", "%%MatrixMarket matrix array real general\n999999 999999\n1", {}, "promised"),
        ("q.xlsx", b"PK\x03\x04", {}, "workbook"),
        ("q.gz", gzip.compress(b"1,2\n3,4", mtime=0)[:-6], {}, "cut short"),
        ("q.xz", lzma.compress(b"1,2\n3,4")[:-30], {}, "cut short"),
        ("q.bz2", bz2.compress(b"1,2\n3,4")[:-6], {}, "cut short"),
        ("q.xz", lzma.compress(b"1,2\n3,4").replace(b"2\n3", b"2\n4"), {}, "damaged"),
    ],
)
def test_a_bad_or_ambiguous_file_names_the_cause(read, name, text, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(name, text, **options)


def test_missing_and_oversized_files(read, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="no such file"):
        anneal.read(tmp_path / "absent")
    monkeypatch.setattr(formats.file, "MAX_FILE_BYTES", 1000)
    for pack in bytes, gzip.compress, bz2.compress, lzma.compress:
        with pytest.raises(ValueError, match="size limit"):
            read("q", pack(b" " * 1001))


def test_one_bad_line_does_not_slow_a_long_list(read, monkeypatch):
    split, calls = sheet._split, []
    monkeypatch.setattr(sheet, "_split", lambda a, b: (calls.append(1), split(a, b))[1])
    with pytest.raises(ValueError, match="line 700001 has 2 values"):
        read("g.csv", b"1,2,3\n" * 700_000 + b"1,2\n", kind="maxcut")
    assert len(calls) < 10_000


def test_zstandard(tmp_path):
    anneal.write(anneal.qubo(Q), tmp_path / "p.zst")
    assert (tmp_path / "p.zst").read_bytes().startswith(b"\x28\xb5\x2f\xfd")
    check_is(anneal.read(tmp_path / "p.zst"), Q)


def test_a_file_that_a_browser_unpacked_may_keep_its_name(read):
    check_is(read("q.csv.gz", FILES["q.csv"][1]), Q)


@pytest.mark.parametrize(
    ("start", "piece", "count", "cause"),
    [
        (b"", b"0,", 10**7, "line 1 is past the size limit"),
        (b"0 0 1\n" * 200, b"0 ", 10**7, "line 201 is past the size limit"),
        (b"", b"0," * 500_000 + b"\n", 20, "line 1 has 500,000 cells"),
        (b"", b"0\n", 10**7, "must be square"),
        (b"", b"a\n", 10**7, "no rows of numbers"),
        (b"", b"\n,,\n#\n", 10**6, "is empty"),
    ],
    ids=["one line", "a late line", "wide", "tall", "words", "nothing"],
)
def test_a_huge_misshapen_file_is_refused_unparsed(read, monkeypatch, start, piece, count, cause):
    split, lengths = sheet._split, []
    monkeypatch.setattr(sheet, "_split", lambda a, b: (lengths.append(len(a)), split(a, b))[1])
    with pytest.raises(ValueError, match=cause):
        read("q.csv.gz", gzip.compress(start + piece * count, 1))
    assert len(lengths) < 10_000
    assert sum(lengths) < 2 * 10**6


@pytest.mark.filterwarnings("ignore:.*most of them unused")
@settings(max_examples=400)
@given(st.sampled_from(sorted(FILES)), st.data())
def test_a_damaged_file_gives_a_problem_or_a_value_error(read, name, data):
    text = FILES[name][1]
    pieces = st.sampled_from(["", "\n", " ", ",", ";", '"', "-", "9999", "x", "\0", "#", "1e400"])
    for _ in range(data.draw(st.integers(1, 4))):
        at, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 12))
        text = text[:at] + data.draw(pieces) + text[at + cut :]
    try:
        outcome = read(name, text).n
    except ValueError as error:
        outcome = str(error)
    assert isinstance(outcome, int) or name in outcome


labels = st.recursive(st.integers() | st.text() | st.none(), lambda inner: st.tuples(inner, inner))
numbers = st.floats(-1e100, 1e100)


@given(
    terms=st.dictionaries(st.tuples(labels, labels), numbers, max_size=4),
    make=st.sampled_from(
        [anneal.qubo, anneal.maxcut, lambda j, sense: anneal.ising({0: 0.1}, j, sense=sense)]
    ),
    sense=st.sampled_from(["min", "max"]),
    name=st.sampled_from(["p.coo", "p.txt.gz", "p.xz", "p.BZ2"]),
)
def test_writing_loses_nothing(tmp_path, terms, make, sense, name):
    problem = make(terms, sense=sense)
    anneal.write(problem, tmp_path / name)
    again = anneal.read(tmp_path / name)
    assert (again.kind, again.sense, again.offset) == (problem.kind, sense, problem.offset)
    assert list(again.labels) == list(problem.labels)
    assert np.array_equal(again.linear, problem.linear)
    assert np.array_equal(again.couplings.toarray(), problem.couplings.toarray())


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_what_is_written_is_compressed_as_its_name_says(tmp_path, suffix, library):
    anneal.write(anneal.qubo(Q), tmp_path / "p")
    anneal.write(anneal.qubo(Q), tmp_path / f"p.{suffix}")
    packed = (tmp_path / f"p.{suffix}").read_bytes()
    assert library.decompress(packed) == (tmp_path / "p").read_bytes()


def test_dimod_reads_what_is_written(need_module, tmp_path):
    matrix = (Q * 1e-9).astype("f4")
    anneal.write(anneal.qubo(matrix), tmp_path / "p.coo")
    model = need_module("dimod.serialization.coo").loads((tmp_path / "p.coo").read_text())
    states = all_states(3)
    assert model.energies((states, range(3))) == pytest.approx(quadratic(matrix, states), abs=1e-24)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "p.coo"
    path.write_text("precious")
    with pytest.raises(ValueError, match="labels must be"):
        anneal.write(anneal.maxcut({(object(), 1): 1}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_the_stored_sample_of_version_1(read):
    text = (SAMPLES / "version-1.coo").read_text()
    problem = read("p", text)
    assert (problem.kind, problem.sense) == ("ising", "max")
    assert problem.value({"é": 1, (1, 2): -1, 7: 1}) == pytest.approx(0.5 + 2 - 1e-7 - 3, abs=1e-14)
    with pytest.raises(ValueError, match="cut short"):
        read("p", text.rsplit("\n", 2)[0])
    with pytest.raises(ValueError, match="upgrade"):
        read("p", text.replace('"version": 1', '"version": 3'))
