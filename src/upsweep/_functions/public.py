"""The decorator of public functions, with a name for each way in which their parameters begin.

The names differ only to type checkers, which read `public.pyi`.
"""

from upsweep._functions.entry import public_function

of_x = of_x_y = of_x_delta = of_a_b = of_op_xs = of_step_xs = public_function
