"""The settings of a run, and the YAML files that hold them. Importing this loads no back end."""

from .settings import Config, checked, preset_settings

__all__ = ["Config", "checked", "preset_settings"]
