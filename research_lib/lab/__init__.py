"""For notebooks: a stop button that stops, progress, sliders, and a folder for what you make."""

from .files import data, link, source
from .notebook import start
from .sliders import slider
from .status import progress

__all__ = ["data", "link", "progress", "slider", "source", "start"]
