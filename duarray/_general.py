"""The Python that the core calls for what it cannot do itself. Each part loads on first use."""

from __future__ import annotations

import importlib
from typing import Any

_HOMES = {
    "_events": "user_line release_warnings",
    "_threads": "has_company",
    "_layout": "make_layout reuses_temporaries",
    "_memory.buffer": "allocate_evicting read_device upload",
    "_memory.devices": "start_device wake_unasked",
    "_tape.modes": "error_modes",
    "_tape.direct": "run_by_numpy timed_entries",
    "backend._ops": "op_for in_order CAST WHERE",
    "_host.program": "prepare_concrete",
    "_tape.planning": "plan",
    "_tape.run": "execute later_kernels",
    "_array.host_access": "element one_value store_object",
    "_dispatch.fallback": "restore_elements run_on_host",
    "_dispatch.registry": "dispatch",
    "_dispatch.calls": "call_function call_method",
    "_dispatch.ufuncs": "array_ufunc call_ufunc call_ufunc_method",
    "_functions.indexing.basic": "get_item set_item",
    "_functions.indexing.nonzero": "resident_positions",
    "_functions.random.draws": "draw",
    "_ndarray.attributes": "part_of_real set_attribute",
    "_ndarray.flags": "export_may_become_writeable",
    "_ndarray.operators": "matmul_in_place operate operate_on_one",
    "_ndarray.printing": "summary",
    "_ndarray.protocols": "array_interface buffer_source for_library wants_a_lease",
    "_devices.exchange": "shared_on_host",
    "_interop.callers": """
        claims_ndarray claims_ndarray_now name_in_use role_of wants_real_from_ufunc
    """,
    "_interop.watching": "catch_up",
    "_interop.containers": "shallow_copy table_of_reals",
}
HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}


class _Paths:
    def __getattr__(self, name: str) -> Any:
        if name not in HOME_OF:
            raise AttributeError(name)
        found = getattr(importlib.import_module(f"duarray.{HOME_OF[name]}"), name)
        setattr(self, name, found)
        return found


general = _Paths()
