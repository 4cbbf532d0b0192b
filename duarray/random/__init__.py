"""NumPy's random streams, as our arrays. Every name that is not replaced here is NumPy's."""

import numpy.random as _random

from duarray._namespace import generators as _generators
from duarray._namespace import mirror as _mirror

_mirror.populate(globals(), _random)
globals().update(_generators.public_names())
