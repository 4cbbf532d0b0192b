from numpy.polynomial.hermite import *  # noqa: F403
