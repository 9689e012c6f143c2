"""Spreads a dense matrix's rows over several buffers: the host's side of kernels/blocks.h."""

from ....compute import KernelDevice
from ....compute.device import DeviceArray, NoRoomError
from ...encoding.arrays import MAX_LANES, Integers

# Each block is a kernel argument, and OpenCL promises room for only 128 of those.
_MOST_BLOCKS = 100


class RowBlocks:
    """Cuts these matrices of one width into the same number of blocks, so one build serves all."""

    def __init__(self, device: KernelDevice, matrices: list[Integers]) -> None:
        self._device = device
        size = sum(matrix.nbytes for matrix in matrices)
        # A CPU uses the matrix where it lies, in memory that has been checked already.
        if device.is_gpu and size > device.memory_bytes:
            raise NoRoomError(
                f"the couplings take {size:,} bytes, and {device} has {device.memory_bytes:,}: "
                "use a larger device or a CPU, or solve_tiled over more GPUs"
            )
        self.rows, self._count = max(map(len, matrices), default=1), 1
        self.macros: dict[str, object] = {}
        if any(matrix.nbytes > device.max_array_bytes for matrix in matrices):
            self._cut(matrices[0][0].nbytes)

    def _cut(self, row_bytes: int) -> None:
        limit = self._device.max_array_bytes
        rows = limit // row_bytes
        if rows * _MOST_BLOCKS < self.rows:
            raise NoRoomError(
                f"the couplings take {self.rows * row_bytes:,} bytes, and a kernel on "
                f"{self._device} can reach {_MOST_BLOCKS} buffers of {limit:,}: use another device"
            )
        # Blocks of a multiple of 32 rows stay aligned, so that a CPU need not copy them.
        if (aligned := rows // MAX_LANES * MAX_LANES) * _MOST_BLOCKS >= self.rows:
            rows = aligned
        self.rows, self._count = rows, -(-self.rows // rows)
        later = " ".join(f"f({k})" for k in range(1, self._count))
        self.macros = {"BLOCKS": self._count, "BLOCK_ROWS": rows, "FOR_LATER_BLOCKS(f)": later}

    def share(self, matrix: Integers) -> list[DeviceArray]:
        """The kernel's arguments. A short matrix repeats its last block, to make up the number."""
        starts = range(0, len(matrix), self.rows)
        blocks = [self._device.share(matrix[start : start + self.rows]) for start in starts]
        return blocks + blocks[-1:] * (self._count - len(blocks))
