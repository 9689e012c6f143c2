"""Messages of any size over MPI, a farm, and engines for notebooks. See docs/transfer.md."""

from .channel import Channel, Envelope, Message
from .cluster import Engines, engines
from .farm import Farm
from .flat import FlatReader, FlatWriter
from .flows import TransferError

__all__ = [
    "Channel",
    "Engines",
    "Envelope",
    "Farm",
    "FlatReader",
    "FlatWriter",
    "Message",
    "TransferError",
    "engines",
]
