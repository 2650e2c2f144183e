import os
import sys
from pathlib import Path

# The package that was built with the compiler under test.
COMPILER = os.environ.get("RNNC", Path(__file__).parents[1] / "build/bin/rnnc")
sys.path.insert(0, str(Path(COMPILER).absolute().parents[1] / "python"))
