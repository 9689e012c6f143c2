"""The settings of a run, and the YAML files that hold them. Importing this loads no back end."""

from .checks import PathLike, is_weights_file, naming, whole
from .settings import Config, as_json, checked

__all__ = ["Config", "PathLike", "as_json", "checked", "is_weights_file", "naming", "whole"]
