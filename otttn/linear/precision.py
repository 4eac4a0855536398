"""What floating-point numbers can and cannot tell apart."""

import numpy as np

EPSILON = float(np.finfo(float).eps)
# What rounding leaves in a result of order one after a few thousand operations.
ROUNDING = 1e-13
# A pivot under this has lost half its digits once squared.
FAINT = 1e-6
# Keeps a divisor from zero, and can still be squared and multiplied.
TINY = 1e-100
# A central difference over this share of a function's scale loses as much to rounding as to truncation.
STEP = EPSILON ** (1 / 3)
