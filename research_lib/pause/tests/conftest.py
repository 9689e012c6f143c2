from .helpers import ended_afterwards, lock_folder, puppet

__all__ = ["ended_afterwards", "lock_folder", "puppet"]
