"""Each Python process of the tests runs this first."""

import gc

gc.set_threshold(50_000)  # importing and compiling make many objects and little garbage
