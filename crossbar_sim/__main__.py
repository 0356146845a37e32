"""``python -m crossbar_sim``."""

from crossbar_sim.cli import main

main()
