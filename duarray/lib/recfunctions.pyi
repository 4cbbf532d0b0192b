from numpy.lib.recfunctions import *  # noqa: F403
