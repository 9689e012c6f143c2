"""Messages of any size over MPI, a farm, and engines for notebooks.

A `Channel` sends objects between ranks, and a `Farm` deals tasks to them. `engines` gives a
notebook its ranks. `FlatWriter` and `FlatReader` talk to C++. See docs/transfer.md.
"""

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
