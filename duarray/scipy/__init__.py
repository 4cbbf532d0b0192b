"""SciPy's namespace and SciPy's results, with its heavy functions run on the GPU.

Write `from duarray import scipy`, or `from duarray.scipy import ndimage`.
"""

import importlib.util as _util

if _util.find_spec("scipy") is None:
    raise ModuleNotFoundError("duarray.scipy needs SciPy: pip install scipy", name="scipy")

from duarray import _namespace  # noqa: F401 - it completes the array type
from duarray._scipy import mirror as _mirror

_mirror.populate(globals(), "scipy")
