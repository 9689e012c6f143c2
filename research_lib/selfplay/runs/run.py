"""Reading a run's folder."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ...trace import Trace
from ..agents import AgentFactory
from ..config import PathLike, as_json, naming, whole
from ..league.nash import Table
from ..league.pool import is_snapshot
from ..nets import NetSource, weights
from . import files


def members(run: "Run", player: int | str = "mixture") -> list[tuple[weights.Weights, float]]:
    """The weights and chances of the nets behind "mixture", "latest", an epoch or a snapshot."""

    def read(name: int | str) -> weights.Weights:
        if name == "latest":
            return run.weights()
        if isinstance(name, str) and is_snapshot(name):
            return weights.read(files.member_path(run.folder, name))
        return run.weights(whole("an epoch", name))

    chances: dict[Any, float] = run.mixture if player == "mixture" else {player: 1.0}
    return [(read(name), chance) for name, chance in chances.items()]


class Run:
    """A run's folder, which can be read also while it trains. `train` returns one.

    Parameters
    ----------
    folder : str or path
        What `train` was given as ``out``.
    game : type or environment, optional
        The game's class or object, if `train` was given one. A folder holds no code.
    net : torch.nn.Module or callable, optional
        Likewise the ``net``.

    Attributes
    ----------
    folder : pathlib.Path
        As an absolute path.
    config : Config
        The settings, with the game's defaults filled in.
    warm_start : dict
        The parameters that the warm start could not load, by the reason.
    stop_reason : str or None
        If `train` returned it: ``"epochs"``, ``"steps"``, ``"samples"``, ``"time_limit"`` or
        ``"interrupted"``.
    trace : Trace
        If `train` returned it: what the learner and each actor did, for ``plots.timeline``.

    Raises
    ------
    ValueError
        If the folder holds no run, or a damaged one.

    See Also
    --------
    evaluate, payoff, watch, export

    Examples
    --------
    >>> from research_lib import selfplay
    >>> config = selfplay.Config("tictactoe", games_per_epoch=16, snapshot_every=2)
    >>> _ = selfplay.train(config, "run", epochs=3, progress=False)
    >>> run = selfplay.Run("run")
    >>> run.epochs, run.pool, run.metrics[-1]["games"]
    ([2, 3], [2], 48)
    """

    def __init__(self, folder: PathLike, *, game: object = None, net: NetSource = None) -> None:
        self.folder = Path(folder).expanduser().absolute()
        with naming(folder, f"is not a run: {files.SETTINGS}"):
            config, self.warm_start = files.read_settings(self.folder)
            self.config = config.changed({"game": game}) if game is not None else config
        self.factory = AgentFactory(self.config, net)  # for the package's own use
        self.trace = Trace()
        self.stop_reason: str | None = None

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """A dict for each epoch up to the last save: totals, losses, win rates and scores."""
        return files.read_metrics(self.folder)

    @property
    def epoch(self) -> int:
        """The last epoch that was saved."""
        return files.read_checkpoint(self.folder).epoch

    @property
    def epochs(self) -> list[int]:
        """The epochs whose weights are in ``models/``."""
        return files.saved_epochs(self.folder)

    @property
    def pool(self) -> list[int]:
        """The epochs of the snapshots that are in the pool."""
        return files.read_checkpoint(self.folder).pool.snapshots

    @property
    def mixture(self) -> dict[str, float]:
        """The run's agent: the players of which one is drawn for each game, with their chances.

        With ``choice="nash"`` they are snapshots. Otherwise it is ``{"latest": 1.0}``.
        """
        return Table(files.read_checkpoint(self.folder).pool.table).mixture or {"latest": 1.0}

    def weights(self, epoch: int | None = None) -> dict[str, Tensor]:
        """The state dict of a saved epoch.

        Parameters
        ----------
        epoch : int, optional
            One of `epochs`. By default the latest.
        """
        if epoch is None:
            return files.read_checkpoint(self.folder).weights
        if epoch not in (saved := self.epochs):
            nearest = sorted(sorted(saved, key=lambda other: abs(other - epoch))[:2])
            raise ValueError(f"epoch {epoch} was not saved; the nearest are {nearest}")
        return weights.read(files.model_path(self.folder, epoch))

    def net(self, epoch: int | None = None) -> nn.Module:
        """The net of a saved epoch, on the CPU and in evaluation mode.

        Parameters
        ----------
        epoch : int, optional
            One of `epochs`. By default the latest.
        """
        return self.factory.net_agent(self.folder.name, self.weights(epoch)).net.eval()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles hold `_net` in place of `factory`."""
        vars(self).update({"factory": AgentFactory(state["config"], state.get("_net"))} | state)

    def __repr__(self) -> str:
        return f"<Run {self.folder.name!r} of {as_json(self.config)['game']}>"
