"""`research-lib hold` and `status`, and the C++ example in the docs."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time

import pytest

from research_lib import pause
from research_lib.cli import main
from research_lib.pause.tests.conftest import ended_afterwards, lock_folder, puppet
from research_lib.pause.tests.helpers import (
    NAME,
    ROOT,
    Talker,
    is_alive,
    states,
    until,
    until_states,
)

__all__ = ["ended_afterwards", "lock_folder", "puppet"]

CLI = [sys.executable, "-m", "research_lib.cli"]
HOLD = [*CLI, "hold", "--name", NAME]
REPORT_SIGNALS = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print(os.getpid(), flush=True)
while True:
    print(signal.sigwait(signal.valid_signals()).name, flush=True)
"""


def test_the_command_starts_once_training_has_stopped(puppet, ended_afterwards):
    trainer = puppet().begin_batch()
    command = ended_afterwards(Talker([*HOLD, "--", "sh", "-c", "echo on; read x; exit 7"]))
    until_states("waiting", "running")
    assert command.is_silent()
    trainer.start("gate.wait()")
    assert command.line() == "on"
    assert trainer.is_silent()
    command.say("")
    assert command.process.wait() == 7
    assert trainer.finish() > 0


def test_holders_of_several_names_in_opposite_orders_both_enter(puppet, ended_afterwards):
    first, second = puppet().begin_batch("a"), puppet().begin_batch("b")
    flags = [[f"--name={name}" for name in names] for names in ("aba", "ba")]
    script = ["--", "sh", "-c", "echo on; read x"]
    commands = [ended_afterwards(Talker([*CLI, "hold", *each, *script])) for each in flags]
    until(lambda: states("a") == states("b") == ["running", "waiting", "waiting"])
    first.start("gate.wait()")
    until(lambda: states("a") == ["holding", "holding", "paused"])
    assert all(command.is_silent() for command in commands)
    second.start("gate.wait()")
    assert [command.line() for command in commands] == ["on", "on"]
    assert states("gpu0") == []
    for command in commands:
        command.say("")
    assert min(first.finish(), second.finish()) > 0


def test_a_late_job_of_any_name_is_named_and_every_name_is_let_go(puppet, capsys):
    trainer = puppet().begin_batch("b")
    assert main(["hold", "--name=a", "--name=b", "--name=c", "--timeout=0", "true"]) == 1
    assert f"b is still in use after 0 s by process {trainer.pid}" in capsys.readouterr().err
    assert [job.state for job in pause.status()] == ["running"]


def test_status_shows_each_name_that_it_is_given_once(capsys):
    with pause.hold("a"), pause.hold("b"), pause.hold("c"):
        assert main(["status", "--json", "--name=c", "--name=a", "--name=c"]) == 0
    assert [job["name"] for job in json.loads(capsys.readouterr().out)] == ["c", "a"]


def test_the_status_passes_from_a_parent_that_ignores_its_children():
    done = subprocess.run(
        [*HOLD, "--", "sh", "-c", "exit 7"],
        preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
    )
    assert done.returncode == 7


def test_arguments_and_streams_pass_untouched():
    words = ["--name", "--", "a b", "$HOME", ""]
    command = [*HOLD, "--", "sh", "-c", 'cat; printf "[%s]" "$@" >&2', "sh", *words]
    done = subprocess.run(command, input=b"\xff\r\n", capture_output=True)
    assert (done.stdout, done.stderr) == (b"\xff\r\n", b"[--name][--][a b][$HOME][]")


@pytest.mark.parametrize("command", ["hold", "engine"])
def test_signals_are_passed_on_and_a_kill_takes_the_command_along(ended_afterwards, command):
    program = [sys.executable, "-c", REPORT_SIGNALS]
    wrapper = ended_afterwards(Talker([*CLI, command, "--name", NAME, "--", *program]))
    pid = int(wrapper.line())
    for name in "SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2":
        wrapper.process.send_signal(getattr(signal, name))
        assert wrapper.line() == name
    assert states() == (["holding"] if command == "hold" else [])
    wrapper.kill()
    until(lambda: not is_alive(pid))
    assert states() == []


def test_a_terminals_ctrl_c_arrives_once(ended_afterwards):
    keyboard, terminal = pty.openpty()
    command = ["setsid", "--ctty", *HOLD, "--", sys.executable, "-c", REPORT_SIGNALS]
    wrapper = Talker(command, stdin=terminal)
    try:
        wrapper.line()
        wrapper.process.send_signal(signal.SIGSTOP)  # so that a second could not merge with it
        os.waitpid(wrapper.pid, os.WUNTRACED)
        os.write(keyboard, b"\x03")
        assert wrapper.line() == "SIGINT"
        wrapper.process.send_signal(signal.SIGCONT)
        wrapper.process.send_signal(signal.SIGTERM)
        assert wrapper.line() == "SIGTERM"
    finally:
        wrapper.process.kill()
        wrapper.process.wait()
        os.close(keyboard)
        os.close(terminal)


@pytest.mark.parametrize("command", ["hold", "engine"])
@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--", "sh", "-c", "kill -TERM $$"], 143, ""),
        (["true"], 0, ""),
        (["--", "no-such-program"], 127, "no-such-program: cannot be run"),
        (["--", str(ROOT / "LICENSE")], 126, "Permission denied"),
        (["--"], 1, "nothing to run"),
        (["--name", "../x", "--", "true"], 1, "is not a name"),
        (["--name", "../x", "--name", "x", "--", "true"], 1, "is not a name"),
        (["--timeout", "nan", "--", "true"], 1, "timeout must be"),
    ],
)
def test_exit_statuses_and_one_line_errors(command, words, status, message):
    done = subprocess.run([*CLI, command, *words], input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert done.stderr.count("\n") == bool(message)


@pytest.mark.parametrize("words", [["hold", "true"], ["engine", "true"], ["status"]])
def test_an_unusable_lock_folder_is_one_line(lock_folder, capsys, words):
    lock_folder.touch()
    assert main(words) == 1
    assert re.fullmatch(r"research-lib: .*Not a directory.*\n", capsys.readouterr().err)


def test_a_long_wait_is_explained_and_a_timeout_runs_nothing(puppet, monkeypatch, capfd):
    monkeypatch.setattr("research_lib.cli.hold._SECONDS_BEFORE_NOTICE", 0.05)
    trainer = puppet().begin_batch()
    assert main(["hold", "--name", NAME, "--timeout", "0.1", "--", "echo", "ran"]) == 1
    out, err = capfd.readouterr()
    assert out == ""
    notice, error = err.splitlines()
    assert f"waiting for process {trainer.pid}" in notice
    assert f"after 0.1 s by process {trainer.pid}" in error


def test_a_gated_program_under_hold_is_the_foreground_job():
    code = f"from research_lib import pause; print(pause.Gate({NAME!r}).wait())"
    command = [*HOLD, "--", *HOLD, "--", sys.executable, "-c", code]
    assert subprocess.run(command, capture_output=True, timeout=60).stdout == b"0.0\n"


def test_status_as_a_table_and_as_json(puppet, capsys):
    assert main(["status"]) == 0
    assert "Nobody holds" in capsys.readouterr().out
    trainer = puppet([sys.executable, "-X", "\x1b[2J"])
    with pause.Lease(NAME, 600):
        trainer.start("pause.Gate(NAME).wait()")
        until_states("holding", "paused")
        assert main(["status"]) == 0
        _, holder, paused = capsys.readouterr().out.splitlines()
        assert main(["status", "--json", "--name", NAME]) == 0
    assert re.match(rf"{NAME} +holding +\d+ min left +{os.getpid()} ", holder)
    assert re.match(rf"{NAME} +paused +[\d.]+ s +{trainer.pid} .* -X \[2J", paused)
    jobs = json.loads(capsys.readouterr().out)
    assert [(job["state"], job["pid"]) for job in jobs] == [
        ("holding", os.getpid()),
        ("paused", trainer.pid),
    ]


CPP_MAIN = """
#include <iostream>
#include <optional>
int main(int, char** words) {
    std::optional<GpuHold> hold;
    for (std::string line; std::getline(std::cin, line);) {
        try {
            if (line == "hold") hold.emplace(words[1], words[2]); else hold.reset();
            std::cout << "done" << std::endl;
        } catch (const std::system_error& error) { std::cout << error.what() << std::endl; }
    }
}
"""


def test_the_cpp_example(need_program, puppet, ended_afterwards, lock_folder, tmp_path):
    page = (ROOT / "docs/pause-protocol.md").read_text("utf-8")
    source, program = re.search(r"```cpp\n(.*?)```", page, re.DOTALL)[1], tmp_path / "engine"
    compiler = [need_program("g++"), "-std=c++17", "-Wall", "-Wextra", "-Werror", "-xc++", "-"]
    subprocess.run([*compiler, "-o", program], input=source + CPP_MAIN, text=True, check=True)
    engine, trainer = ended_afterwards(Talker([program, lock_folder, NAME])), puppet()

    asked = time.monotonic()
    engine.say("hold")  # the first to come creates the folder and the file
    assert engine.line() == "done"
    assert (lock_folder / f"{NAME}.lock").stat().st_mode & 0o777 == 0o666
    [job] = pause.status()
    assert (job.state, job.pid) == ("holding", engine.pid)
    assert 0 <= job.seconds <= time.monotonic() - asked + 0.002  # in whole milliseconds
    trainer.start("gate = pause.Gate(NAME); gate.wait()")
    until_states("holding", "paused")
    engine.say("release")
    assert engine.line() == "done"
    trainer.finish()

    engine.say("hold")
    until_states("waiting", "running")
    assert engine.is_silent()
    trainer.start("gate.wait()")
    assert engine.line() == "done"
    engine.kill()
    assert trainer.finish() > 0

    lost = ended_afterwards(Talker([program, tmp_path / "no/such/folder", NAME]))
    lost.say("hold")
    assert "No such file" in lost.line()
