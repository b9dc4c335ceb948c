"""The tests here are quick versions of two benchmarks, and share their code."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
