"""Executes the notebooks in place, and puts each one's picture and time on the start page.

Each runs in an empty folder, so that it resumes no earlier run. Name some to execute only those.
"""

import argparse
import base64
import io
import math
import re
import tempfile
import time
from pathlib import Path

import nbclient
import nbformat
from PIL import Image, ImageOps

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"
START_PAGE = NOTEBOOKS / "00_start.ipynb"
THUMBNAIL = 400, 160  # pixels


def execute(notebook: nbformat.NotebookNode) -> float:
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        nbclient.execute(notebook, folder, record_timing=False, coalesce_streams=True)
    for cell in notebook.cells:
        if cell.cell_type == "code":  # a status line leaves an empty output
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    return time.monotonic() - began


def thumbnail(notebook: nbformat.NotebookNode) -> str:
    """Of the first figure in the cell with the tag "thumbnail"."""
    (cell,) = [cell for cell in notebook.cells if "thumbnail" in cell.metadata.get("tags", [])]
    png = next(o.data["image/png"] for o in cell.outputs if "image/png" in o.get("data", {}))
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    ImageOps.pad(picture, THUMBNAIL, Image.Resampling.LANCZOS, "white").save(
        out := io.BytesIO(), "png"
    )
    return base64.b64encode(out.getvalue()).decode()


def enter_on_start_page(path: Path, picture: str, seconds: float) -> None:
    page = nbformat.read(START_PAGE, 4)
    (table,) = [cell for cell in page.cells if f"(attachment:{path.stem}.png)" in cell.source]
    table.setdefault("attachments", {})[f"{path.stem}.png"] = {"image/png": picture}
    row = rf"(\({path.name}\).*\|)[^|]*\|$"
    minutes = math.ceil(seconds / 60)
    table.source = re.sub(row, rf"\1 {minutes}&nbsp;min |", table.source, flags=re.MULTILINE)
    nbformat.write(page, START_PAGE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=sorted(NOTEBOOKS.glob("*.ipynb")))
    for path in parser.parse_args().paths:
        notebook = nbformat.read(path, 4)
        seconds = execute(notebook)
        nbformat.write(notebook, path)
        if path.name != START_PAGE.name:
            enter_on_start_page(path, thumbnail(notebook), seconds)
        print(f"{path.name}: {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
