import os
import shutil
import sys
import tempfile
from pathlib import Path

# The package that was built with the compiler under test.
COMPILER = os.environ.get("RNNC", Path(__file__).parents[1] / "build/bin/rnnc")
sys.path.insert(0, str(Path(COMPILER).absolute().parents[1] / "python"))


def pytest_configure(config):
    """Keeps the tests, and the programs that they start, out of the user's cache of compiles."""
    folder = tempfile.mkdtemp(prefix="rnnc-test-cache-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ["RNNC_CACHE_DIR"] = folder
    os.environ.pop("RNNC_CACHE_SIZE", None)
