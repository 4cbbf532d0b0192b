from numpy.polynomial.legendre import *  # noqa: F403
