"""NumPy's random streams, as our arrays. Every name that is not replaced here is NumPy's."""

import numpy.random as _random

from duarray import _namespace  # noqa: F401 - it completes the array type
from duarray._dispatch import modules as _mirror
from duarray._functions.random import generators as _generators

_mirror.populate(globals(), _random)
globals().update(_generators.public_names())
