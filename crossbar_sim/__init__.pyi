from . import cellular as cellular
