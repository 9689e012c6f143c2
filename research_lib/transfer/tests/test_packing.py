import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from ..packing import chunks, flatten, gather, pack, scatter, unpack
from .helpers import assert_same, noise


@st.composite
def views(draw):
    shape = draw(arrays.array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=6))
    base = np.arange(np.prod(shape)).astype(draw(st.sampled_from(["u1", ">i4", "c16", "S3"])))
    view = base.reshape(shape)[tuple(draw(st.slices(side)) for side in shape)]
    return view.transpose(draw(st.permutations(range(len(shape)))))


@given(views(), st.integers(1, 70))
def test_chunks_are_exactly_the_bytes_of_any_view(view, chunk_bytes):
    cuts = list(chunks([(view.nbytes, view.itemsize)], chunk_bytes))
    pieces = [gather(view, chunk) for chunk in cuts]
    assert b"".join(pieces) == view.tobytes()
    assert all(0 < len(piece) <= max(chunk_bytes, view.itemsize) for piece in pieces)
    target = np.zeros([2 * side for side in view.shape], view.dtype)
    target = target[(slice(None, None, -2),) * view.ndim]
    for piece, chunk in zip(pieces, cuts, strict=True):
        scatter(piece, target, chunk)
    assert_same(target, view)


leaves = st.one_of(
    st.none(),
    st.integers(),
    st.text(),
    st.binary().map(bytearray),
    views(),
    st.sampled_from([2**15 - 1, 2**15, 2**17]).map(noise),
    st.sampled_from([2**16 - 1, 2**16, 2**17]).map(bytes),
)


@given(st.recursive(leaves, lambda x: st.lists(x) | st.dictionaries(st.text(), x), max_leaves=6))
def test_any_object_survives_packing(obj):
    packed = pack(obj)
    buffers = pickle.loads(pickle.dumps(flatten(packed), 5))
    assert packed.nbytes == sum(map(len, buffers))
    assert_same(unpack(packed.layout, buffers), obj)
