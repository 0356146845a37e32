"""From conductances to outputs: converters, the packed tables of the read kernel, and readers."""
