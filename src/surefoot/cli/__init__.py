"""The command line: one thin file a command. Each imports its work only when it runs."""

import os

# By default an idle thread of OpenBLAS spins for 2**26 cycles, and so wastes a core between the
# short products of a command. NumPy reads this as it loads.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
