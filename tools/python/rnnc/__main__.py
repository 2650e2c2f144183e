"""`python -m rnnc` is the rnnc command, for when pip's folder of scripts is not on the PATH."""

import os
import sys

from rnnc._compiler import find_compiler

os.execv(find_compiler(), ["rnnc", *sys.argv[1:]])
