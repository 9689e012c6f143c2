"""Damaged files end in a result or a ValueError. Game records have their own, in shogi/tests."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from scipy import sparse

from research_lib import anneal, dropout, transfer
from research_lib.anneal.tests.test_formats import FILES, Q
from research_lib.anneal.tiled.mpi import checkpoint as tiled_checkpoint
from research_lib.shogi import checkpoint as shogi_checkpoint
from research_lib.trace import Trace

from .fuzzing import damaged_bytes, damaged_json, damaged_members, survives

PACKAGE = Path(__file__).parent.parent


def sample(name):
    return (PACKAGE / name).read_bytes()


def written(write, matrix):
    write(file := io.BytesIO(), matrix)
    return file.getvalue()


PROBLEMS = {name: text.encode() for name, (_, text) in FILES.items()} | {
    "graph.txt": b"4 3\n1 2 1\n2 3 -1\n3 4 1\n",
    "named.csv": b"name;a;b\na;1,5;-2\nb;0;3\n",
    "dense.mtx": written(scipy.io.mmwrite, Q + Q.T),
    "sparse.mtx": written(scipy.io.mmwrite, sparse.coo_array(Q)),
    "q.npy": written(np.save, Q),
    "stored.coo": sample("anneal/tests/samples/version-1.coo"),
}


@pytest.mark.filterwarnings("ignore:.*most of them unused")
@pytest.mark.parametrize("name", PROBLEMS)
def test_problem_files(tmp_path, name):
    content = PROBLEMS[name]
    zipped = map(gzip.compress, damaged_bytes(content, 60))
    damaged_zip = damaged_bytes(gzip.compress(content, mtime=0), 20)
    survives(anneal.read, tmp_path / name, damaged_bytes(content, 200), zipped, damaged_zip)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "content",
    [
        b'source,target,weight\n"a\nb",c,2\nc,d,3\n',
        b"0 1\n1 2\n0 2\n2 3\n3 4\n",
        b"c ring\np edge 3 2\ne 1 2\ne 2 3\n",
    ],
)
def test_edge_lists(tmp_path, content):
    files = damaged_bytes(content, 300)
    survives(lambda path: anneal.read(path, kind="maxcut"), tmp_path / "edges.txt", files)


def test_the_header_of_a_stored_problem(tmp_path):
    before, mark, rest = PROBLEMS["stored.coo"].partition(b"# research_lib ")
    header, _, entries = rest.partition(b"\n")
    files = (before + mark + line + b"\n" + entries for line in damaged_json(header, 300))
    survives(anneal.read, tmp_path / "p.coo", files)


def test_flat_data(tmp_path):
    def read(path):
        reader = transfer.FlatReader(path.read_bytes())
        reader.scalar(bool), reader.vector("int16"), reader.vector("u2,f8"), reader.finish()

    writer = transfer.FlatWriter().scalar(True, bool).vector(range(9), "int16")
    content = bytes(writer.vector([(7, 0.5)], "u2,f8"))
    survives(read, tmp_path / "flat", damaged_bytes(content, 500))


def test_traces(tmp_path):
    def read(path):
        trace = Trace.load(path)
        trace.totals(), repr(trace)

    content = sample("tests/samples/trace-1.json")
    survives(read, tmp_path / "t.json", damaged_bytes(content, 300), damaged_json(content, 500))


def test_a_dropout_layers_state(tmp_path):
    layer = dropout.Dropout(device="numpy")

    def read(path):
        layer.load_state_dict(json.loads(path.read_bytes()))
        layer.forward(np.ones(4))

    content = json.dumps(layer.state_dict() | {"seed": 7})
    survives(read, tmp_path / "state.json", damaged_json(content, 300))


def test_tiled_checkpoints(tmp_path):
    content = sample("anneal/tests/samples/checkpoint-1.npz")
    with np.load(io.BytesIO(content)) as stored:
        settings = json.loads(stored["header"].item())
    survives(
        lambda path: tiled_checkpoint.read(path, settings),
        tmp_path / "run.npz",
        damaged_bytes(content, 300),
        damaged_members(content, 200),
    )


def test_shogi_checkpoints(tmp_path):
    content = sample("shogi/tests/checkpoint-v1.npz")
    mutants = [content], damaged_bytes(content, 30), damaged_members(content, 60)
    survives(shogi_checkpoint.load, tmp_path / "run.npz", *mutants)
