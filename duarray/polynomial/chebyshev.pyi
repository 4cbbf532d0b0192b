from numpy.polynomial.chebyshev import *  # noqa: F403
