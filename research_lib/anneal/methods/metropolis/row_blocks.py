"""Spreads a dense matrix's rows over several buffers: the host's side of kernels/blocks.h."""

from ....compute import KernelDevice
from ....compute.device import NoRoomError
from ...encoding.arrays import MAX_LANES, Integers
from ...model.spans import in_parts

# Each block is a kernel argument, and OpenCL promises room for only 128 of those.
_MOST_BLOCKS = 100


class RowBlocks:
    """`arguments` are the blocks on the device, and `macros` describe them to a kernel."""

    def __init__(self, device: KernelDevice, matrix: Integers) -> None:
        size = matrix.nbytes
        # A CPU uses the matrix where it lies, in memory that has been checked already.
        if device.is_gpu and size > device.memory_bytes:
            raise NoRoomError(
                f"the couplings take {size:,} bytes, and {device} has {device.memory_bytes:,}: "
                "use a larger device or a CPU, or solve_tiled over more GPUs"
            )
        is_cut = size > device.max_array_bytes
        rows = _rows_in_a_block(device, matrix) if is_cut else len(matrix)
        self.arguments = [device.share(block) for block in in_parts(matrix, rows)]
        self.macros: dict[str, object] = {}
        if is_cut:
            count = len(self.arguments)
            later = " ".join(f"f({k})" for k in range(1, count))
            self.macros = {"BLOCKS": count, "BLOCK_ROWS": rows, "FOR_LATER_BLOCKS(f)": later}


def _rows_in_a_block(device: KernelDevice, matrix: Integers) -> int:
    limit = device.max_array_bytes
    rows = limit // matrix[0].nbytes
    if rows * _MOST_BLOCKS < len(matrix):
        raise NoRoomError(
            f"the couplings take {matrix.nbytes:,} bytes, and a kernel on "
            f"{device} can reach {_MOST_BLOCKS} buffers of {limit:,}: use another device"
        )
    # Blocks of a multiple of 32 rows stay aligned, so that a CPU need not copy them.
    aligned = rows // MAX_LANES * MAX_LANES
    return aligned if aligned * _MOST_BLOCKS >= len(matrix) else rows
