"""Notebook 03's runs, which can be stopped and resumed, and run again with other settings."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from IPython.display import display
from matplotlib import pyplot

from .. import plots, selfplay
from .._support.files import atomic_write
from .._support.progress import progress_bar
from ..selfplay.config import as_json

_EPOCHS_A_PICTURE = 4


def train(config: Any, name: Path, epochs: int, *, rules: object = None, live: bool = False) -> Any:
    """`selfplay.train` with a bar, and if it is `live` with the run's whole curve as it grows.

    A folder holds one run, so its name ends in a digest of the settings and of a game's `rules`.
    """
    digest = hashlib.sha256(repr((as_json(config), rules)).encode()).hexdigest()[:6]
    folder = name.with_name(f"{name.name}-{digest}")
    rows = selfplay.Run(folder).metrics if (folder / "metrics.jsonl").exists() else []
    picture = display({}, raw=True, display_id=True) if live else None

    def draw(rows: list[dict[str, Any]]) -> None:
        if picture and any("evaluation" in row for row in rows):
            figure: Any = plots.learning_curves(rows, x="games").figure
            pyplot.close(figure)
            picture.update(figure)

    def on_epoch(row: dict[str, Any]) -> None:
        rows.append(row)
        bar.update()
        if row["epoch"] % _EPOCHS_A_PICTURE == 0:
            draw(rows)

    draw(rows)
    with progress_bar(name.name, total=epochs, initial=len(rows), unit="epoch") as bar:
        run: Any = selfplay.train(config, folder, epochs=epochs, on_epoch=on_epoch, progress=False)
    draw(run.metrics)
    if run.epoch > epochs > 0:
        print(f"This run had already reached epoch {run.epoch}. To start afresh, delete {folder}.")
    return run


def curve(config: Any, name: Path, epochs: range, measure: Callable[[Any], float]) -> list[float]:
    """Trains, and measures the run at those epochs. The run's folder keeps the measurements."""
    run = train(config, name, 0)
    file = run.folder / "curve.json"
    found = json.loads(file.read_bytes()) if file.exists() else {}
    for epoch in progress_bar("measurements", epochs):
        if str(epoch) not in found and epoch >= run.epoch:  # an earlier mixture is not kept
            run = train(config, name, epoch)
            if run.stop_reason == "interrupted":
                break
            found[str(epoch)] = measure(run)
            with atomic_write(file) as out:
                out.write(json.dumps(found).encode())
    return [found.get(str(epoch), float("nan")) for epoch in epochs]
