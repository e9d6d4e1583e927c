from collections import Counter

import pytest

from support import silicon


@pytest.mark.parametrize("listing", silicon.LISTINGS)
def test_the_listing_reproduces_its_recording(listing):
    silicon.assert_reproduces(listing)


def test_no_listing_is_left_out():
    assert Counter(listing.partition("/kernel.")[2] for listing in silicon.LISTINGS) == {
        "ptx": 37,
        "sass": 37,
        "clang.ptx": 16,
        "gfx1100.s": 16,
        "gfx1030.s": 16,
    }
