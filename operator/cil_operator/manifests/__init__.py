"""Pure builders: from a resource to the objects that run it. None of them holds an API client."""
