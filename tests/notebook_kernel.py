"""A notebook in a real kernel, to run, edit and stop as a reader would."""

import contextlib
import os
import re
import signal
import textwrap
import time
from pathlib import Path

import nbclient
import nbformat
import psutil
from nbclient.util import run_sync

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"


def load(name):
    (path,) = NOTEBOOKS.glob(f"{name}*.ipynb")
    return nbformat.read(path, as_version=4)


def text_of(outputs):
    parts = [[o.get("text", ""), o.get("data", {}).get("text/plain", "")] for o in outputs]
    parts += [o.get("traceback", []) for o in outputs]
    return "\n".join(text for part in parts for text in part if text)


def pictures_of(outputs):
    return [o["data"]["image/png"] for o in outputs if "image/png" in o.get("data", {})]


def check_outputs(outputs):
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    assert not re.search(r"/(home|root|tmp|work|Users)/", text_of(outputs))


class Kernel:
    def __init__(self, notebook, folder):
        self.notebook, self.folder = notebook, folder
        self.cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        self.texts = [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]
        self.client = nbclient.NotebookClient(notebook, timeout=400, record_timing=False)
        self.shown = []
        """Every output as it came, also those that were replaced later."""
        self._stop_at = None
        process = self.client.process_message

        def watch(message, *rest):
            self.shown.append(text_of([message["content"]]))
            if self._stop_at is not None and self._stop_at(self.shown[-1]):
                self._stop_at = None
                os.killpg(self.client.km.provisioner.pgid, signal.SIGINT)  # as Jupyter does
            return process(message, *rest)

        self.client.process_message = watch

    def find(self, text):
        (number,) = [k for k, cell in enumerate(self.cells) if text in cell.source]
        return number

    def run(self, cell, may_fail=False):
        """A cell's number, some text that only it has, or a cell. Returns its outputs."""
        if not isinstance(cell, dict):
            cell = self.cells[cell if isinstance(cell, int) else self.find(cell)]
        self.client.allow_errors = may_fail
        place = next(k for k, other in enumerate(self.notebook.cells) if other is cell)
        self.client.execute_cell(cell, place)
        assert may_fail or not [o.text for o in cell.outputs if o.get("name") == "stderr"]
        return cell.outputs

    def type(self, code, may_fail=False):
        """Runs a new cell."""
        self.notebook.cells.append(nbformat.v4.new_code_cell(textwrap.dedent(code).strip()))
        return self.run(self.notebook.cells[-1], may_fail)

    def run_all(self, first=0, last=None):
        last = len(self.cells) - 1 if last is None else self.find(last)
        return [output for number in range(first, last + 1) for output in self.run(number)]

    @contextlib.contextmanager
    def stopping(self, when):
        """Presses stop at the first output of which `when` holds."""
        self._stop_at = when
        yield
        assert self._stop_at is None, "the cell ended before the button was pressed"

    def statuses_of_queue(self, *codes):
        """Sends cells all at once, as Run All does."""
        connection = self.client.kc
        sent = [connection.execute(textwrap.dedent(code)) for code in codes]
        replies = [run_sync(self.client.async_wait_for_reply)(each) for each in sent]
        return [reply["content"]["status"] for reply in replies]


@contextlib.contextmanager
def started(notebook, folder, **environment):
    """Checks at the end that shutting the kernel down leaves no process behind."""
    kernel, mark = Kernel(notebook, folder), {"STARTED_IN": str(folder)}
    unwanted = "RESEARCH_LIB_DATA", "MPLBACKEND"
    inherited = {name: value for name, value in os.environ.items() if name not in unwanted}
    environment = inherited | {"IPYTHONDIR": str(folder / "ipython")} | environment | mark
    kernel.client.reset_execution_trackers()
    with kernel.client.setup_kernel(cwd=str(folder), env=environment):
        yield kernel
    deadline = time.monotonic() + 60
    while left := [
        process.info["cmdline"]
        for process in psutil.process_iter(["environ", "cmdline"])
        if mark.items() <= (process.info["environ"] or {}).items()
    ]:
        assert time.monotonic() < deadline, left
        time.sleep(0.2)
