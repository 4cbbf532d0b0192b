from numpy.polynomial.hermite_e import *  # noqa: F403
