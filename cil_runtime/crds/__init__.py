"""The CustomResourceDefinitions, derived from the models in `api`."""
