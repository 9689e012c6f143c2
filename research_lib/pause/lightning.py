"""A callback for Lightning's Trainer."""

import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .flag_table import DEFAULT_NAME
from .trainers import TrainerGates

if TYPE_CHECKING:
    Callback = object
else:
    # Lightning comes under two names, and a trainer refuses the other one's callbacks.
    _older = "pytorch_lightning"
    _is_older = _older in sys.modules or (not find_spec("lightning") and find_spec(_older))
    _is_older = _is_older and "lightning.pytorch" not in sys.modules
    Callback = import_module(_older if _is_older else "lightning.pytorch").Callback


class LightningCallback(Callback):
    """Pauses Lightning's ``Trainer`` between batches, in training, validation, test and prediction.

    Parameters
    ----------
    names : str or iterable of str, default "gpu0"
        One for each GPU. With several ranks, all pause before the same batch.
    offload : bool, default False
        Whether the model and its optimisers move to main memory for a pause.

    Examples
    --------
    >>> import lightning
    >>> from research_lib import pause
    >>> callback = pause.LightningCallback("example")
    >>> trainer = lightning.Trainer(callbacks=[callback], logger=False)
    >>> callback.pauses
    0
    """

    def __init__(self, names: str | Iterable[str] = DEFAULT_NAME, *, offload: bool = False) -> None:
        self._gates = TrainerGates(names, offload)
        # As attributes, the hooks stay out of the public interface.
        self.on_train_batch_start = self.on_validation_batch_start = self._wait
        self.on_test_batch_start = self.on_predict_batch_start = self._wait
        self.teardown = self.on_exception = self._close

    @property
    def pauses(self) -> int:
        """How many times this process has paused."""
        return self._gates.pauses

    def _wait(self, trainer: Any, model: Any, *_: Any, **__: Any) -> None:
        self._gates.wait(model, *trainer.optimizers)

    def _close(self, *_: Any, **__: Any) -> None:
        self._gates.close()
