import hashlib

import pytest

import bittrue
from bittrue.rtlgen import descriptor, hdl
from bittrue.rtlgen.descriptor import FIELDS, Store, Unit

# By version. Never edit an entry.
LAYOUTS = {1: "aa4719035257", 2: "5ff4b3e50507", 3: "6346af840397"}


@pytest.mark.parametrize("name", descriptor.fresh_modules())
def test_the_checked_in_types_are_fresh(name):
    fresh = descriptor.fresh_modules()[name]
    assert hdl.module(name) == fresh, "run `python -m bittrue.rtlgen.descriptor`"


def test_a_new_layout_has_a_new_version():
    words = [f"{name}:{size}" for name, (size, _) in FIELDS.items()]
    words += [*(f"{unit.name}={unit.value}" for unit in Unit), *Store, str(descriptor.FIELD_BITS)]
    assert hashlib.sha256(" ".join(words).encode()).hexdigest()[:12] == LAYOUTS[descriptor.VERSION]


def test_the_layout_of_the_sources_plays_no_part(monkeypatch, tmp_path):
    def generated(folder):
        hdl._with_dependencies.cache_clear()
        paths = bittrue.generate("linear", "rtl", tmp_path / folder)
        return {path.name: path.suffix == ".mem" and path.read_text() for path in paths}

    before, module = generated("before"), hdl.module
    monkeypatch.setattr(hdl, "module", lambda name: module(name).replace("  ", "\t"))
    try:
        assert generated("after") == before
    finally:
        hdl._with_dependencies.cache_clear()
