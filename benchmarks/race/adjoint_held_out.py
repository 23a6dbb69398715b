"""The functions of held_out.py with gradients, for hours.py. Use them to report, never to decide."""

from adjoint_families import with_gradients
from families import HELD_OUT

PROBLEMS = with_gradients(HELD_OUT)
