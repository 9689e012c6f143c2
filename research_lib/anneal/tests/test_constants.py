"""Files whose comments or names say what their numbers mean."""

import pytest

from .helpers import all_states
from .test_formats import SAVED_AS

PLAIN = [0, -3, -5, -0.5]  # -5 x - 3 y + 7.5 x y
HALVED, WHOLE = "2 3\n1 1 -5\n1 2 3.75\n2 2 -3\n", "0 0 -5\n1 1 -3\n0 1 7.5\n"
FILES = {
    "zimpl.qs": (f"# ObjectiveOffset 40\n# Vars Non-zeros\n{HALVED}", 1, 40),
    "renamed.txt": (f"# ObjectiveOffset -2.5\n{HALVED}", 1, -2.5),
    "options.qs": ("c ObjectiveOffset 4\nc Vars Non-zeros\np 2 3\n0 0 -5\n0 1 3.75\n1 1 -3", 1, 4),
    "dwave.qubo": (f"c id : 7\nc scale : 2.5\nc offset : -1.5\np qubo 0 2 2 1\n{WHOLE}", 2.5, -1.5),
    "mqlib.qubo": (f"# scale : 0.5\n# offset : 3.0\n{HALVED}", 0.5, 3),
    "terms.coo": (f"# vartype=BINARY\n# offset=6\n{WHOLE}", 1, 6),
    "last.coo": (f"{WHOLE}# Constant term of objective = 6\n", 1, 6),
    "matrix.csv": ("# scale: -2, offset: 0\n-5 7.5\n0 -3\n", -2, 0),
    "noted.qs": (f"# ObjectiveOffset 40 # note\n# scale = 2 (exact)\n{HALVED}", 2, 40),
    "one-line.coo": (f"# vartype=BINARY offset=1.5\n{WHOLE}", 1, 1.5),
    "prose.qubo": (f"c scale: large\nc offset 3 from the last\np qubo 0 2 2 1\n{WHOLE}", 1, 0),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("form", ["clean", "xz", "crlf", "utf-16", "upper case", "decimal commas"])
def test_the_value_is_scale_times_sum_and_offset(read, name, form):
    text, scale, offset = FILES[name]
    problem = read(name, SAVED_AS[form](text))
    assert problem.value(all_states(2)).tolist() == [scale * (v + offset) for v in PLAIN]
    assert (problem.kind, problem.sense) == ("qubo", "min")


@pytest.mark.parametrize(
    ("name", "start", "options", "values"),
    [
        ("pairs.qs", "", {}, [0, 0, 0, -4]),
        ("pairs.txt", "# ObjectiveOffset 0\n", {}, [0, 0, 0, -4]),
        ("pairs.qubo", "# scale : 1.0\n# offset : 0.0\n", {}, [0, 0, 0, -4]),
        ("pairs.qh", "", {}, [-2, 2, 2, -2]),
        ("pairs.txt", "", {"kind": "ising"}, [-2, 2, 2, -2]),
    ],
)
def test_having_no_diagonal_does_not_make_a_graph(read, name, start, options, values):
    problem = read(name, f"{start}2 1\n1 2 -2\n", **options)
    assert problem.value(all_states(2, -(problem.kind == "ising"))).tolist() == values
    assert problem.sense == "min"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("q.qubo", "2 1\n1 2 -2", 'format="biqmac" or format="gset"'),
        ("q.txt", "# offset: 3\n2 1\n1 2 -2", 'format="biqmac" or format="gset"'),
        ("q.qs", f"# ObjectiveOffset nan\n{HALVED}", "line 1.* not a finite number"),
        ("q.qs", f"# ObjectiveOffset 4O\n{HALVED}", "line 1.* not a finite number"),
        ("q.qs", f"# offset 1\n# offset 2\n{HALVED}", "line 2 gives another offset"),
        ("q.qs", f"# scale 1e308\n{HALVED}", "too large"),
    ],
)
def test_a_doubtful_file_is_refused(read, name, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(name, text)


@pytest.mark.parametrize("comment", ["# scale: 20", "# the offset = 3 was left out"])
def test_a_comment_that_may_mean_something_else_gets_a_warning(read, comment):
    with pytest.warns(UserWarning, match="comment"):
        assert read("q.coo", f"{comment}\n{WHOLE}").value(all_states(2)).tolist() == PLAIN
