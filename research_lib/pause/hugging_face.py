"""A callback for Hugging Face's Trainer."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .flag_table import DEFAULT_NAME
from .trainers import TrainerGates

if TYPE_CHECKING:
    TrainerCallback = object
else:
    from transformers import TrainerCallback


class HuggingFaceCallback(TrainerCallback):
    """Pauses the ``Trainer`` of transformers between batches, in training and evaluation.

    That trainer tells no callback of an exception. If your process lives on after one, as a
    notebook does, call `close`.

    Parameters
    ----------
    names : str or iterable of str, default "gpu0"
        One for each GPU. With several ranks, all pause before the same batch.
    offload : bool, default False
        Whether the model and its optimiser move to main memory for a pause.

    Examples
    --------
    >>> import torch, transformers
    >>> from research_lib import pause
    >>> callback = pause.HuggingFaceCallback("example")
    >>> trainer = transformers.Trainer(torch.nn.Linear(1, 1), callbacks=[callback])
    >>> callback.pauses
    0
    """

    def __init__(self, names: str | Iterable[str] = DEFAULT_NAME, *, offload: bool = False) -> None:
        self._gates, self._is_training = TrainerGates(names, offload), False
        # As attributes, the hooks stay out of the public interface.
        self.on_train_begin, self.on_train_end = self._begin, self._end
        self.on_step_begin = self.on_substep_end = self.on_prediction_step = self._wait
        self.on_evaluate = self.on_predict = self._end_unless_training

    @property
    def pauses(self) -> int:
        """How many times this process has paused."""
        return self._gates.pauses

    def close(self) -> None:
        """Stops holders from waiting for this job. The next batch opens its gates again."""
        self._is_training = False
        self._gates.close()

    def _begin(self, *_: Any, **__: Any) -> None:
        self._is_training = True

    def _wait(self, *_: Any, model: Any = None, optimizer: Any = None, **__: Any) -> None:
        self._gates.wait(model, optimizer)

    def _end(self, *_: Any, **__: Any) -> None:
        self.close()

    def _end_unless_training(self, *_: Any, **__: Any) -> None:
        if not self._is_training:
            self.close()
