"""Running many tasks, here or on a cluster, into an output folder from which a stopped run resumes."""
