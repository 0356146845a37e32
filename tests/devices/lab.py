"""Generated files with the layouts of real ones, and generated devices to measure."""

from pathlib import Path

FILES = Path(__file__).parent / "data"
