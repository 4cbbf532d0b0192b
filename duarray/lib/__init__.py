"""NumPy's `lib`. It is a real package so that its submodules can have stubs."""

import numpy.lib as _real

from duarray import _namespace  # noqa: F401 - it completes the array type
from duarray._dispatch import modules as _mirror

_mirror.populate(globals(), _real)
