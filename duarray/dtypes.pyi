from numpy.dtypes import *  # noqa: F403
