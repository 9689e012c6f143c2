"""Real processes that a test steers one statement at a time."""

import ast
import os
import queue
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import suppress
from pathlib import Path

from research_lib import pause

ROOT = Path(__file__).parents[3]
NAME = "test"
PATIENCE = 60  # only a failing test waits this long
A_MOMENT = 0.15  # long enough for what must not happen to show itself

PUPPET = f"""
import os, signal, sys, threading, time
from research_lib import pause
NAME = {NAME!r}
def take(name=NAME, **options):
    global held
    held = pause.hold(name, **options)
    held.__enter__()
def release():
    held.__exit__(None, None, None)
for line in sys.stdin:
    code = eval(line)
    try:
        try:
            code = compile(code, "test", "eval")
        except SyntaxError:
            pass
        answer = "ok", (exec if isinstance(code, str) else eval)(code)
    except BaseException as error:
        answer = type(error).__name__, str(error)
    print(ascii(answer), flush=True)
"""


class RemoteError(Exception):
    pass


class Talker:
    """A process, its output read line by line with a time limit."""

    def __init__(self, command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, bufsize=0, cwd=ROOT, **pipes | options)
        self.pid, self._lines = self.process.pid, queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with open(self.process.stdout.fileno(), "rb", closefd=False) as lines, self.process.stdout:
            for line in lines:
                self._lines.put(line.decode().rstrip("\r\n"))
        self._lines.put(None)

    def say(self, *lines):
        self.process.stdin.write("".join(f"{line}\n" for line in lines).encode())

    def line(self):
        line = self._lines.get(timeout=PATIENCE)
        assert line is not None, "the process has ended"
        return line

    def expect(self, start):
        while not (line := self.line()).startswith(start):
            pass
        return line

    def is_silent(self):
        time.sleep(A_MOMENT)
        return self._lines.empty()

    def kill(self):
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()


class Puppet(Talker):
    def __init__(self, python=(sys.executable, "-S"), **options):
        super().__init__([*python, "-c", PUPPET], **options)

    def start(self, code):
        self.say(ascii(textwrap.dedent(code).strip()))

    def finish(self):
        outcome, value = ast.literal_eval(self.line())
        if outcome != "ok":
            raise RemoteError(f"{outcome}: {value}")
        return value

    def do(self, code):
        self.start(code)
        return self.finish()

    def begin_batch(self, name=NAME):
        self.do(f"gate = pause.Gate({name!r}); gate.wait()")
        return self


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def states(name=NAME):
    return sorted(job.state for job in pause.status(name))


def until_states(*expected):
    until(lambda: states() == sorted(expected))


def is_alive(pid):
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False
