from numpy.polynomial.laguerre import *  # noqa: F403
