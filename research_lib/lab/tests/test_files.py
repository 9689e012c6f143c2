import subprocess

import pytest

from research_lib import lab


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch, need_module):
    need_module("IPython")
    monkeypatch.chdir(tmp_path)


def test_git_ignores_the_folder_and_a_second_start_keeps_its_files(need_program):
    git = need_program("git")
    subprocess.run([git, "init", "--quiet"], check=True)
    (lab.start("mine") / "run.json").write_text("{}")
    assert (lab.start("mine") / "run.json").read_text() == "{}"
    assert subprocess.check_output([git, "status", "--porcelain"]) == b""


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "/a", None])
def test_a_name_is_no_path(name, tmp_path):
    with pytest.raises(ValueError, match="plain name"):
        lab.start(name)
    assert not list(tmp_path.iterdir())


def test_a_link_is_relative_and_keeps_a_name_as_text(tmp_path):
    (path := tmp_path / "a & b#1.npz").touch()
    assert lab.link(path).data == (
        'Saved: <a href="a%20%26%20b%231.npz" download>a &amp; b#1.npz</a>'
    )


def test_source_gives_the_lines_between_two_texts_in_a_fence_that_they_cannot_close(tmp_path):
    (tmp_path / "mine.cl").write_text("end\n  begin\n    // ````\n  end\nafter")
    fence, *lines, closing = lab.source("mine.cl", "begin", "end").data.splitlines()
    assert lines == ["begin", "  // ````"]
    assert fence == f"{closing}c"
    assert len(closing) > 4


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lab.data("nothing.txt"), "no file 'nothing.txt'"),
        (lambda: lab.link("nothing.txt"), "nothing.txt: is not a file"),
        (lambda: lab.source("nothing.cl"), "nothing.cl: is not a file"),
        (lambda: lab.source("lab/kernels/copy.cl", "paste"), "no line with 'paste'"),
        (lambda: lab.slider(abs, []), "values is empty"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
