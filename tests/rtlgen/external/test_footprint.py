import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bittrue.rtlgen.external.footprint import Reads, footprints

TENSOR = np.arange(400)
LOOPS = st.lists(st.tuples(st.integers(1, 4), st.integers(-40, 60)), max_size=4)


@settings(max_examples=300)
@given(st.integers(-30, 420), LOOPS, st.sampled_from([1, 2, 4]))
def test_every_read_within_the_tensor_finds_its_byte_in_the_buffer(first, loops, size):
    reads = Reads(first, tuple(loops), size)
    for footprint in footprints(reads, len(TENSOR)):
        buffer = np.full(footprint.size, -1)
        for each in footprint.transfers():
            for run in range(each.runs):
                source, target = each.source + run * each.pitch, each.target + run * each.run_bytes
                assert 0 <= source <= len(TENSOR) - each.run_bytes
                assert 0 <= target <= len(buffer) - each.run_bytes
                buffer[target:][: each.run_bytes] = TENSOR[source:][: each.run_bytes]
        strides = [stride for _, stride in loops]
        packed = [footprint.stride(stride) for stride in strides]
        for *turns, byte in itertools.product(*(range(n) for n, _ in loops), range(size)):
            address = first + int(np.dot(turns, strides)) + byte
            if 0 <= address < len(TENSOR):
                assert buffer[footprint.first(reads) + int(np.dot(turns, packed)) + byte] == address


def test_one_tile_of_channels_is_packed_without_the_others():
    channels_of_a_band = Reads(8, ((8, 1), (10, 32)))
    assert [each.size for each in footprints(channels_of_a_band, 400)] == [296, 80]
