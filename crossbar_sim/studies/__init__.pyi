from .journal import collect as collect
from .results import Results as Results
from .runner import Failure as Failure
from .runner import connect as connect
from .runner import run as run
from .study import Study as Study
from .sweeping import sweep as sweep
