"""NumPy's .npy arrays. Not through np.load, which copies unpacked bytes into a second buffer."""

import io
import math
import re
import tokenize

import numpy as np

from ..model.problem import Problem
from .file import NPY_MAGIC, Format, ProblemFile


def read(file: ProblemFile) -> Problem:
    if file.is_text:
        raise ValueError("does not start as a .npy file does")
    start, npy = io.BytesIO(file.content[: 2**16]), np.lib.format
    try:
        is_first_version = npy.read_magic(start) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(start)
        # A view, so a header that promises too much costs no memory.
        flat = np.frombuffer(file.content, dtype, math.prod(shape), offset=start.tell())
        matrix = flat.reshape(shape, order="F" if is_fortran else "C")
    except (ValueError, EOFError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(f"is not a whole .npy array of numbers ({error})") from None
    return file.matrix_problem(matrix)


FORMAT = Format(read, re.compile(rb"\A" + NPY_MAGIC), is_matrix=True)
