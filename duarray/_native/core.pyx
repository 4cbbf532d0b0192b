# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: auto_pickle=False, binding=False, c_api_binop_methods=True
"""The array type, and every statement that needs no new decision.

Python decides once and this repeats the decision. What it does not know it hands to `general`,
which has the errors too. The parts are one extension module so that they inline into each other.
"""

include "declarations.pxi"
include "cache.pxi"
include "guards.pxi"
include "interrupts.pxi"
include "blocks.pxi"
include "buffer.pxi"
include "array.pxi"
include "sharing.pxi"
include "records.pxi"
include "operands.pxi"
include "loops.pxi"
include "tape.pxi"
include "sites.pxi"
include "flush.pxi"
include "direct.pxi"
include "tiles/program.pxi"
include "driver.pxi"
include "launch.pxi"
include "ufuncs.pxi"
include "indexing.pxi"
include "shortcuts/picks.pxi"
include "shortcuts/masks.pxi"
include "host_calls.pxi"
include "shortcuts/reductions.pxi"
include "shortcuts/small_functions.pxi"
include "shortcuts/products.pxi"
include "shortcuts/rearranging.pxi"
include "replay.pxi"
include "border.pxi"
include "functions.pxi"
