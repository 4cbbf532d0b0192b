from numpy.polynomial.polynomial import *  # noqa: F403
