from numpy.ctypeslib import *  # noqa: F403
