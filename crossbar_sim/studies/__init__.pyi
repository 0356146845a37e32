from .results import Results as Results
from .running import Failure as Failure
from .running import collect as collect
from .running import connect as connect
from .running import run as run
from .study import Network as Network
from .study import Study as Study
from .sweeping import sweep as sweep
