from numpy.strings import *  # noqa: F403
