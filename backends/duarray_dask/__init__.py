"""The `dask.sizeof` entry point.

Every `import dask` loads it, in schedulers and unrelated programs too. So it is outside `duarray`,
whose import can start a device.
"""

import importlib
from typing import Any


def register_sizeof(sizeof: Any) -> None:
    sizeof.register_lazy("duarray", lambda: importlib.import_module("duarray._interop.dask.tasks"))
