"""LP, MPS, OPB, QPLIB, QAPLIB and TSPLIB files, and stored problems with constraints."""

import csv
import gzip
import itertools
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint

from research_lib import anneal

SAMPLES = Path(__file__).parent / "samples"

# One model in three formats. `expected` says what it is.
LP = r"""\ a comment, which has [ brackets ] and End in it
Maximize
 profit: 2 x[1,a-b] + 3 inflow - z + [ 4 x[1,a-b] * z - 2 z ^2 ] / 2 + 5
Subject To
 room[0]: x[1,a-b] + 2 inflow + z <= 3
 least: x[1,a-b] + 2 inflow + z >= 1
 curve: inflow + [ -3e+0 x[1,a-b] * inflow
   + z^2 ] = 1
Bounds
 -1 <= z <= 2
Binary
 x[1,a-b] inflow
General
 z
End
"""
MPS = """NAME model
OBJSENSE
    MAX
ROWS
 N profit
 L room[0]
 G least
 E curve
COLUMNS
    M 'MARKER' 'INTORG'
    x[1,a-b] profit 2 room[0] 1
    x[1,a-b] least 1
    inflow profit 3 room[0] 2
    inflow least 2 curve 1
    z profit -1 room[0] 1
    z least 1
    M 'MARKER' 'INTEND'
RHS
    rhs profit -5 room[0] 3
    rhs least 1 curve 1
BOUNDS
 BV b x[1,a-b]
 UP b inflow 1
 LO b z -1
 UP b z 2
QUADOBJ
    x[1,a-b] z 2
    z z -2
QCMATRIX curve
    x[1,a-b] inflow -1.5
    inflow x[1,a-b] -1.5
    z z 1
ENDATA
"""
QPLIB = """! a comment
model
QGQ
maximize
3 # variables
3 constraints
2 # quadratic terms of the objective
3 1 4.0
3 3 -2.0
2.0 # the default linear term
2
2 3.0
3 -1.0
5.0 # the constant
2 # quadratic terms of constraints
3 2 1 -6.0
3 3 3 2.0
7 # linear terms of constraints
1 1 1
1 2 2
1 3 1
2 1 1
2 2 2
2 3 1
3 2 1
1e19 # infinity
1 # lower limits
1
1 -1e19
1e19 # upper limits
2
1 3
3 1
0 # lower bounds
1
3 -1
1 # upper bounds
1
3 2
1 # types
0
0 # three kinds of starting values
0
0
0
0
0
3 # names
1 x[1,a-b]
2 inflow
3 z
3
1 room[0]
2 least
3 curve
"""
OPB = """* #variable= 11 #constraint= 2
min: +2 x10 -3 x2 ~x10 ;
+1 x2 +1 x10 >= 1 ;
+2 ~x2 = 0 ;
"""
QAP = "3\n\n0 5 1\n0 0 2\n7 0 0\n\n0 1 3\n4 0 2\n3 6 0\n"
TSP = """NAME: rectangle
TYPE: TSP
COMMENT: a DIMENSION of 7
DIMENSION : 4
EDGE_WEIGHT_TYPE: EUC_2D
NODE_COORD_SECTION
1 0 0
3 4.0 3e0
2 4 0
4 0 3
EOF
"""
FILES = {"m.lp": LP, "m.mps": MPS, "m.qplib": QPLIB, "m.opb": OPB, "m.dat": QAP, "m.tsp": TSP}


@pytest.fixture(autouse=True)
def _highs(need_module):
    need_module("highspy")


def expected(x, y, z):
    broken = {
        "room[0]": x + 2 * y + z - 3,
        "least": 1 - (x + 2 * y + z),
        "curve": abs(y - 3 * x * y + z * z - 1),
    }
    value = 2 * x + 3 * y - z + 2 * x * z - z * z + 5
    return value, {name: amount for name, amount in broken.items() if amount > 0}


def facts(problem):
    """All that a small problem says, whatever arrays hold it."""
    if problem.kind in ("qap", "tsp"):
        states = itertools.permutations(range(problem.n))
    else:
        ranges = zip(problem.low, problem.high + 1, 1 + problem.is_spin, strict=True)
        states = itertools.product(*itertools.starmap(range, ranges))
    scores = {
        state: (problem.score(np.array(state)), problem.violations(state)) for state in states
    }
    return problem.kind, problem.sense, problem.labels, scores


OTHER_MPS = (
    MPS.replace("QUADOBJ\n", "QMATRIX\n    z x[1,a-b] 2\n")
    .replace("\n    MAX", " MAXIMIZE\nOBJNAME profit")
    .replace(" E curve", "LAZYCONS 2\n E curve")
)
WIDE_BOUNDS = LP.replace("Bounds", "Bounds\n -3 <= inflow <= 7")
BY_HAND = (
    LP.replace("Maximize", "Maximize:")
    .replace("Subject To", "subject to:")
    .replace("Binary", "Binary:")
    .replace("+ z <= 3", "<= 3 - z")
    .replace("+ z >= 1", "+ z - 1 >= 0")
    .replace("+ [ -3e+0 x[1,a-b] * inflow\n   + z^2", "- [ 3 * x[1,a-b] * inflow\n   - z^2")
)


@pytest.mark.parametrize(
    "text",
    [LP, WIDE_BOUNDS, BY_HAND, MPS, OTHER_MPS, QPLIB],
    ids=["lp", "bounds", "by hand", "mps", "other", "qplib"],
)
def test_names_sense_constants_and_quadratic_terms_are_kept(read, capfd, text):
    problem = read("no-suffix", text)
    assert (problem.sense, problem.labels) == ("max", ["x[1,a-b]", "inflow", "z"])
    assert (problem.low.tolist(), problem.high.tolist()) == ([0, 0, -1], [1, 1, 2])
    for state in itertools.product((0, 1), (0, 1), (-1, 0, 1, 2)):
        assert (problem.value(state), problem.violations(state)) == expected(*state)
    assert read("no-suffix", text, sense="min").sense == "min"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", FILES)
def test_a_file_reads_alike_however_it_was_saved(read, name):
    text = FILES[name]
    clean = facts(read(name, text))
    windows = text.replace("\n", " \r\n\r\n").encode("utf-16")
    assert facts(read(name.upper() + ".gz", gzip.compress(windows))) == clean
    assert facts(read("m.txt", text)) == clean
    assert facts(read(name, text.lower() if name == "m.tsp" else text.rstrip())) == clean


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_short_is_refused(read, name):
    lines = FILES[name].removesuffix("EOF\n").splitlines(keepends=True)
    for count in range(3, len(lines)):
        with pytest.raises(ValueError, match=r"cut short|has no"):
            read(name, "".join(lines[:count]))


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("m.lp", "General\n z\n", "", "'z' is continuous"),
        ("m.lp", "General", "Semi-continuous", "'z' is semi-continuous"),
        ("m.lp", "End\n", "SOS\n s: S1:: z:1 inflow:2\nEnd\n", "SOS"),
        ("m.lp", "Bounds", " on: inflow = 1 -> z <= 0\nBounds", "line 9: indicator"),
        ("m.lp", "least: ", "least: 0 <= ", "line 6"),
        ("m.lp", "z >= 1", "z >= inflow >= 1", "line 6"),
        ("m.lp", "z >= 1", "z >= inflow\n >= 1", "line 6"),
        ("m.lp", "z >= 1", "z >= inflow\n - z >= -2", "line 6"),  # where does the first row end?
        ("m.lp", "z >= 1", "z\n + 1 >= 1\n z z <= 1", "line 8"),
        ("m.lp", "least: ", "least: 3 >= 1 + Rgleast + ", "'Rgleast' is continuous"),
        ("m.lp", "+ z^2", "+ z^2.5", "not a product"),
        ("m.lp", "+ z^2", "+ w^2", "'w' is neither binary"),
        ("m.lp", "+ z^2", "+ z", "not a product"),
        ("m.lp", "+ z^2", "+ z^3", "not a product"),
        ("m.lp", "+ z^2", "+ z * z * z", "not a product"),
        ("m.lp", "2 inflow + z <=", "2 inflow + 1e-14 z <=", "would be lost"),
        ("m.lp", "3 inflow", "3,5 inflow", "line 3"),
        ("m.lp", "+ [ -3e", "+ 2 [ -3e", "move it inside"),
        ("m.lp", "End\n", "General Constraints\n g: z = ABS ( inflow )\nEnd", "General Con"),
        ("m.mps", "    MAX", "    MXA", "OBJSENSE must be"),
        ("m.mps", "OBJSENSE", "OBJSENCE", "OBJSENCE"),
        ("m.mps", "ROWS", "OBJNAME least\nROWS", "OBJNAME"),
        ("m.mps", "inflow", "name", "starts with 'name'"),
        ("m.mps", " G least", " G least\n L least", "two of its rows"),
        ("m.mps", "QUADOBJ", "ENDATA\nQUADOBJ", "after ENDATA"),
        ("m.mps", "z least", "z lost", "z lost"),
        ("m.mps", "QCMATRIX curve", "QCMATRIX lost", '"lost" .* not defined'),
        ("m.mps", "z least 1", "z least 1 curve", "lacks its last value"),
        ("m.mps", "z z 1", "z z", "QCMATRIX has"),
        ("m.mps", "UP b z", "SC b z", "'z' is semi-continuous"),
        ("m.mps", "ENDATA", "SOS\n S1 SOS s 1\n    s z 1\n    s inflow 2\nENDATA", "SOS"),
        ("m.mps", "ENDATA", "INDICATORS\n IF least inflow 1\nENDATA", "INDICATORS"),
        ("m.qplib", "1 # types\n0", "1\n1\n3 0", "'z' is continuous"),
        ("m.qplib", "3 1 4.0", "4 1 4.0", "index 4"),
        ("m.qplib", "7 # linear", "6 # linear", "line 25 should give the value for infinity"),
        ("m.qplib", "3 # variables", "99999999999", "size limit"),
        ("m.opb", "~x10", "~x10 x3", "line 2: 'x3' is a third factor"),
        ("m.opb", "min:", "soft:", "WBO"),
        ("m.opb", "x10 ;", "x10", "line 3: '>=' .* semicolon"),
        ("m.opb", "= 0 ;", "= 0", "cut short"),
        ("m.opb", ">= 1", "> 1", "line 3: '>' is not"),
        ("m.opb", "+2 ~x2", f"+{2**53 + 1} ~x2", "rounded"),
        ("m.opb", "= 11", "= 99999999999", "size limit"),
        ("m.dat", "7 0 0", "7 O 0", "line 5: 'O' is not a number"),
        ("m.dat", "7 0 0", "7,5 0 0", 'pass decimal=","'),
        ("m.dat", "3\n\n", "20001\n", "size limit"),
        ("m.tsp", ": TSP", ": CVRP", "CVRP"),
        ("m.tsp", ": TSP", ": SOP", "SOP"),
        ("m.tsp", ": TSP", ": HCP", "HCP"),
        ("m.tsp", ": TSP", ": TOUR", "TOUR"),
        ("m.tsp", "EOF", "FIXED_EDGES_SECTION\n1 3\n-1", "FIXED_EDGES"),
        ("m.tsp", "EUC_2D", "XRAY1", "XRAY1"),
        ("m.tsp", "4 0 3", "3 0 3", "each number from 1 to 4 once"),
        ("m.tsp", "4 0 3", "4 0 x", "line 10: 'x'"),
        ("m.tsp", ": 4", ": 20001", "size limit"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(read, name, old, new, cause):
    assert old in FILES[name]
    with pytest.raises(ValueError, match=cause):
        read(name, FILES[name].replace(old, new))


def test_fixed_mps_with_ranges_and_spaces_in_names(read):
    line = " {:2} {:8}  {:8}  {:>12}".format
    rows = [line("N", "cost", "", ""), line("E", "my row", "", "")]
    columns = [line("", "my x", "cost", "2"), line("", "my x", "my row", "1")]
    sides = ["RHS", line("", "rhs", "my row", "4"), "RANGES", line("", "r", "my row", "-2")]
    bounds = ["BOUNDS", line("UI", "b", "my x", "5")]
    text = "\n".join(["NAME", "ROWS", *rows, "COLUMNS", *columns, *sides, *bounds, "ENDATA"])
    problem = read("m.mps", text)
    assert problem.value({"my x": 3}) == 6
    assert [problem.violations([x]).get("my row", 0) for x in range(6)] == [2, 1, 0, 0, 0, 1]


def test_a_fault_in_a_free_mps_file_is_not_taken_for_a_name_with_spaces(read):
    columns = "    X         COST      1\n    X ROW1 1 ROW1 2"
    with pytest.raises(ValueError, match="duplicate"):
        read("m.mps", f"ROWS\n N  COST\n L  ROW1\nCOLUMNS\n{columns}\nRHS\nENDATA")


def lp_of(rows, bounds=""):
    return f"min\n x + y\nst\n{rows}\nbounds\n -2 <= x <= 2\n y <= 1\n{bounds}gen\n x y\nend"


LP_TERMS = st.tuples(st.integers(-9, 9), st.sampled_from(["", " x", "y", " * x"]))
LP_SUMS, LP_LIMITS = st.lists(LP_TERMS, min_size=1, max_size=3), st.integers(-9, 9)
LP_ROWS = st.one_of(
    st.tuples(LP_SUMS, st.sampled_from(["<=", ">=", "=", "=<"]), LP_SUMS),
    st.tuples(
        LP_SUMS, st.sampled_from(["up", "down"]), st.lists(LP_LIMITS, min_size=2, max_size=2)
    ),
)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.lists(LP_ROWS, min_size=1, max_size=3), st.sampled_from(["", " "]))
def test_lp_rows_may_have_anything_on_either_side(tmp_path_factory, rows, gap):
    def written(terms):
        return gap.join(f"{'+-'[c < 0]}{gap}{abs(c)}{name}" for c, name in terms)

    lines = []
    for k, (left, sign, right) in enumerate(rows):
        if sign == "up":
            parts = min(right), "<=", written([*left, (0, "y")]), "\n<=", max(right)
        elif sign == "down":
            parts = max(right), ">=", written([*left, (0, "y")]), ">=", min(right)
        else:
            parts = written(left), sign, written(right)
        lines.append(f"r{k}:" + gap.join(map(str, parts)))
    path = tmp_path_factory.getbasetemp() / "rows.lp"
    path.write_text(lp_of("\n".join(lines)))
    problem = anneal.read(path)
    for x, y in itertools.product(range(-2, 3), (0, 1)):
        value = {"": 1, "x": x, "y": y}
        for k, (left, sign, right) in enumerate(rows):
            total = sum(c * value[name[-1:]] for c, name in left)
            if sign not in ("up", "down"):
                limit = sum(c * value[name[-1:]] for c, name in right)
                right = [limit, {"=": limit, ">=": math.inf}.get(sign, -math.inf)]
            amount = max(min(right) - total, total - max(right), 0)
            assert problem.violations([x, y]).get(f"r{k}", 0) == amount


@pytest.mark.parametrize(
    ("row", "bounds"),
    [
        ("r: 0 <= x <= 1", ""),
        ("r: 1000.2 <= 0.1 x + 1000.2 <= 1000.3", ""),
        ("r: x>=[x^2]", ""),
        ("r: x + Rgr = 1", " Rgr <= 1\n"),
        ("r: x- Rgr = 1", " -1 <= Rgr <= 0\n"),
    ],
    ids=["plain", "decimals", "square", "gurobi", "cplex"],
)
def test_an_lp_row_with_two_limits(read, row, bounds):
    problem = read("m.lp", lp_of(f"y >= 0\n- y >= -inf\n{row}", bounds))
    assert problem.labels == ["x", "y"]
    broken = [list(problem.violations([x, 0])) for x in range(-1, 3)]
    assert broken == [["r"], [], [], ["r"]]


def test_a_variable_that_is_taken_for_an_exponent_gets_a_warning(read):
    text = "max\n 3 e1 + 1e2 e2\nst\n e1 + e2 <= 1e3\nbin\n e1 e2\nend"
    assert read("m.lp", text).value([1, 1]) == 103
    with pytest.warns(UserWarning, match="write 2 e1"):
        read("m.lp", text.replace("3 e1", "3e1"))


def test_habits_of_other_writers(read):
    """Rows with no name or the same one, lazy rows, a fixed variable, and PuLP's sense."""
    rows = "st\n x >= 1\n c: x >= 2\nLazy Constraints 2\n c: x >= 3\n"
    problem = read("m.lp", f"min\n x + 7 one\n{rows}bounds\n one = 1\n x <= 5\ngen\n x\nend")
    assert problem.value({"x": 0, "one": 1}) == 7
    assert problem.violations([0, 1]) == {0: 1, ("c", 1): 2, ("c", 2): 3}
    assert (
        read("m.mps", "* mine\n*SENSE:Maximize\n" + MPS.replace("OBJSENSE\n    MAX\n", "")).sense
        == "max"
    )


def test_the_constant_that_pyomo_writes(read):
    text = "min\n 4 ONE_VAR_CONSTANT\nst\n c: ONE_VAR_CONSTANT = 1\nend"
    assert anneal.solve_exact(read("m.lp", text)).value == 4


def test_without_highs_the_extra_is_named(run_python, tmp_path):
    (tmp_path / "m.lp").write_text(LP)
    code = f"from research_lib.cli import main; main(['solve', {str(tmp_path / 'm.lp')!r}])"
    assert ".[lp]" in run_python(code, hidden=["highspy"]).stderr


def random_model(dimod, seed, is_plain):
    """Unless it is plain, it has spins, soft constraints, and names that are not text."""
    random = np.random.default_rng(seed)
    variables = [
        dimod.Binary("a"),
        dimod.Binary("b"),
        dimod.Integer("c", lower_bound=-1, upper_bound=1),
    ]
    variables += [] if is_plain else [dimod.Spin((1, "é"))]

    def expression():
        pairs = itertools.combinations_with_replacement(variables, 2)
        terms = [*variables, *(u * v for u, v in pairs if random.random() < 0.4), 1]
        return sum(random.integers(-40, 40) / 8 * term for term in terms)

    model = dimod.ConstrainedQuadraticModel()
    model.set_objective(expression())
    for k, sense in enumerate(["<=", ">=", "=="]):
        weight = None if is_plain or random.random() < 0.5 else random.random()
        label = f"row{k}" if is_plain else ("row", k)
        model.add_constraint(expression(), sense, 1, label=label, weight=weight)
    return model


@pytest.mark.parametrize("seed", range(8))
def test_what_dimod_writes_as_lp_means_what_it_does_there(read, need_module, seed):
    dimod = need_module("dimod")
    model = random_model(dimod, seed, is_plain=True)
    problem = read("m.lp", dimod.lp.dumps(model))
    for values in itertools.product((0, 1), (0, 1), (-1, 0, 1)):
        state = dict(zip("abc", values, strict=True))
        assert problem.value(state) == model.objective.energy(state)
        assert problem.violations(state) == model.violations(state, skip_satisfied=True)


LITERALS = st.tuples(st.sampled_from(["", "~"]), st.integers(1, 3))
SUMS = st.lists(
    st.tuples(st.integers(-9, 9), st.lists(LITERALS, min_size=1, max_size=2)),
    min_size=1,
    max_size=4,
)
ROWS = st.tuples(SUMS, st.sampled_from([">=", "<=", "="]), st.integers(-5, 5))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(["min", "max", None]),
    SUMS,
    st.lists(ROWS, min_size=1, max_size=3),
    st.booleans(),
)
def test_opb_agrees_with_its_sums(tmp_path_factory, sense, objective, rows, is_tight):
    def written(terms):
        return " ".join(f"{c:+} " + " ".join(f"{n}x{i}" for n, i in term) for c, term in terms)

    def total(terms, state):
        return sum(c * math.prod(state[i - 1] ^ bool(n) for n, i in term) for c, term in terms)

    gap = "" if is_tight else " "
    lines = [
        "* #variable= 3 #constraint= 1",
        *[f"{sense}:{gap}{written(objective)};"] * bool(sense),
    ]
    lines += [gap.join([written(terms), sign, str(side), ";"]) for terms, sign, side in rows]
    path = tmp_path_factory.getbasetemp() / "sums.opb"
    path.write_text("\n".join(lines))
    problem = anneal.read(path)
    assert (problem.sense, problem.labels) == (sense or "min", ["x1", "x2", "x3"])
    for state in itertools.product((0, 1), repeat=3):
        assert problem.value(state) == (total(objective, state) if sense else 0)
        for row, (terms, sign, side) in enumerate(rows):
            over = total(terms, state) - side
            amount = {">=": max(-over, 0), "<=": max(over, 0), "=": abs(over)}[sign]
            assert problem.violations(state).get(row, 0) == amount


def test_opb_comments_add_nothing(read):
    assert facts(read("m.opb", OPB.replace("1 ;", "1 ; * 2 x3"))) == facts(read("m.opb", OPB))
    read("m.opb", "*   Obj. scale       : 1\n*   Obj. offset      : 0\n" + OPB)
    for line in "scale       : -0.1", "offset      : 0.5":
        with pytest.warns(UserWarning, match="values leave them out"):
            read("m.opb", f"*   Obj. {line}\n{OPB}")


def test_opb_with_no_header_keeps_its_variables_in_order(read):
    assert read("m.opb", OPB.partition("\n")[2]).labels == ["x2", "x10"]


@pytest.mark.parametrize("start", ["3", "3,", "Three machines\n3", "# 7\n3"])
def test_qaplib(read, start):
    problem = read("m.dat", start + QAP[1:].replace("\n7", " 7"))
    assert problem.value([1, 2, 0]) == 5 * 2 + 1 * 4 + 2 * 3 + 7 * 1


@pytest.mark.parametrize("start", ["4 16\n", "4 16 16\n"])
def test_qaplib_with_the_best_value_beside_the_size(read, start):
    assert read("m.dat", start + "1 1 1 1\n" * 8).value([3, 1, 2, 0]) == 16


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("2 0.5 0\n0 1 0\n0 5 1.5\n", "csv"),  # as many numbers as a QAP of size 2
        ("3 6\n1 2 1\n1 3 1\n2 3 1\n2 1 1\n3 1 1\n3 2 1\n", "gset"),
        ("1\n2 1\n1 2 5\n", "orlib"),
        ("4\n", "csv"),
        ("1\n1 4\n", "csv"),
    ],
)
def test_other_formats_in_dat_files_are_not_taken_for_qaplib(read, text, format):
    assert read("m.dat", text).format == format


@pytest.mark.parametrize(
    ("metric", "there", "distance"),
    [
        ("EUC_2D", "1.5 2", 3),  # 2.5 is rounded up
        ("EUC_2D", "1 1", 1),
        ("CEIL_2D", "1 1", 2),
        ("MAN_2D", "1.3 -2.3", 4),
        ("MAX_2D", "1.3 -2.3", 2),
        ("ATT", "10 1", 4),
        ("EUC_3D", "2 3 6", 7),
        ("MAN_3D", "2 3 6", 11),
        ("MAX_3D", "2 3 6", 6),
        ("GEO", "0 -1.30", 167),  # a degree and a half of the equator is 166.99 km
    ],
)
def test_tsplib_metrics(read, metric, there, distance):
    here = "0 " * len(there.split())
    text = f"DIMENSION: 2\nEDGE_WEIGHT_TYPE: {metric}\nNODE_COORD_SECTION\n1 {here}\n2 {there}"
    assert read("m.tsp", text).distance.tolist() == [[0, distance], [distance, 0]]


def test_tsplib_cities_go_by_their_numbers(read):
    assert read("m.tsp", TSP).distance[0].tolist() == [0, 4, 5, 3]
    assert read("m.tsp", TSP.replace("4.0", "4,0"), decimal=",").value([0, 1, 2, 3]) == 14


@pytest.mark.parametrize(
    ("layouts", "values"),
    [
        ("FULL_MATRIX", "0 1 2 3 1 0 4 5 2 4 0 6 3 5 6 0"),
        ("UPPER_ROW LOWER_COL", "1 2 3 4 5 6"),
        ("LOWER_ROW UPPER_COL", "1 2 4 3 5 6"),
        ("UPPER_DIAG_ROW LOWER_DIAG_COL", "0 1 2 3 0 4 5 0 6 0"),
        ("LOWER_DIAG_ROW UPPER_DIAG_COL", "0 1 0 2 4 0 3 5 6 0"),
    ],
)
def test_tsplib_layouts(read, layouts, values):
    for layout in layouts.split():
        head = f"DIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {layout}\n"
        text = f"{head}EDGE_WEIGHT_SECTION\n{values}\nDISPLAY_DATA_SECTION\n1 0 0\n"
        matrix = [[0, 1, 2, 3], [1, 0, 4, 5], [2, 4, 0, 6], [3, 5, 6, 0]]
        assert read("m.tsp", text).distance.tolist() == matrix


def restored(problem, folder):
    anneal.write(problem, folder / "stored.lp.gz")
    return anneal.read(folder / "stored.lp.gz")


@pytest.mark.parametrize("seed", range(4))
def test_a_stored_model_is_restored_exactly(need_module, tmp_path, seed):
    problem = anneal.from_dimod(random_model(need_module("dimod"), seed, is_plain=False))
    problem = replace(problem, sense="max" if seed % 2 else "min")
    assert facts(restored(problem, tmp_path)) == facts(problem)


def test_stored_knapsacks_assignments_and_tours_are_restored_exactly(tmp_path):
    a, b = np.random.default_rng(0).random((2, 3, 3))
    knapsack = anneal.qubo(np.diag(a[0]), offset=1e-20, constraints=LinearConstraint(b, ub=1))
    for problem in knapsack, anneal.qap(a, b, sense="max"), anneal.tsp(a):
        assert facts(restored(problem, tmp_path)) == facts(problem)


def test_a_stored_row_allows_for_the_rounding_of_its_constant(need_module, tmp_path):
    dimod = need_module("dimod")
    model = dimod.ConstrainedQuadraticModel()
    model.add_constraint(0.2 * dimod.Binary("x") + 1000.1 == 1000.3)
    assert restored(anneal.from_dimod(model), tmp_path).violations([1]) == {}


def test_the_stored_sample_of_version_2(read, need_module):
    text = (SAMPLES / "version-2.coo").read_text()
    problem, state = read("p", text), {"x": 1, (1, 2): -1, 7: 3}
    assert problem.violations(state) == {"room": 2, ("wish", 0): 3}
    assert problem.value(state) == 0.5 + 2 * 1 + 1 * -1 * 3 + 3 * 3 + 1.5 * 3
    with pytest.raises(ValueError, match="cut short"):
        read("p", text[:-9])
    for vartype in None, "BINARY":
        with pytest.raises((TypeError, KeyError), match="CONSTRAINED"):
            need_module("dimod.serialization.coo").loads(text, vartype=vartype)


@pytest.mark.parametrize(
    "damage",
    [
        {"products": [[0, 3]]},
        {"soft": [[2, 1.0, 1]]},
        {"matrix": [[0], [9], [1.0]]},
        {"low": [0]},
        {"constants": [0.0, math.nan]},
        {"names": ["a", "a"]},
        {"kind": "tsp"},
    ],
    ids=lambda damage: next(iter(damage)),
)
def test_a_damaged_stored_model_is_refused(read, damage):
    start, _, fields = (SAMPLES / "version-2.coo").read_text().partition("research_lib ")
    with pytest.raises(ValueError, match="damaged"):
        read("p", f"{start}research_lib {json.dumps(json.loads(fields) | damage)}")


@pytest.mark.parametrize(
    ("name", "state", "value"),
    [
        ("nug12.dat", [12, 7, 9, 3, 4, 8, 11, 1, 5, 6, 10, 2], 578),
        ("burma14.tsp", [1, 2, 14, 3, 4, 5, 6, 12, 7, 13, 8, 11, 9, 10], 3323),
        ("gr17.tsp", [1, 4, 13, 7, 8, 6, 17, 14, 15, 3, 11, 10, 2, 5, 9, 12, 16], 2085),
        ("pcb442.tsp", range(1, 443), 221440),  # "TSPLIB 95" gives it as a test of EUC_2D
    ],
)
def test_published_permutations_have_their_published_values(public_data, name, state, value):
    assert anneal.read(public_data / "constrained" / name).value(np.array(state) - 1) == value


@pytest.mark.slow
def test_qplib_files_approach_their_published_values(public_data, kernel_device):
    with (public_data / "hard/index.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["family"] == "qplib"]
    assert rows
    for row in rows:
        problem = anneal.read(public_data / "hard" / row["file"])
        value = anneal.solve(problem, sweeps=4000, device=kernel_device).value
        assert problem.sense == row["sense"]
        assert 0.99 <= value / float(row["best_known"]) <= 1
