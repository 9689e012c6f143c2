"""Game records. The text is parsed here; cshogi, which trusts its input, judges the moves."""

from .game import Game
from .reader import Games, read
from .sources import Skipped

__all__ = ["Game", "Games", "Skipped", "read"]
