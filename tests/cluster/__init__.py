"""A package, so that the node stops when its last test has run."""
