"""A package, so that the API server and the operator stop when their last test has run."""
