import sys
from pathlib import Path

if sys.version_info < (3, 10):
    sys.exit("the studies need Python 3.10 or later; name one with: make test-gpu PYTHON=PATH")
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))  # It need not be installed.

from tests.gpu.main import main

sys.exit(main())
