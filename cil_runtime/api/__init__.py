"""The resources as users write and read them, and the errors and locations that all code shares."""
