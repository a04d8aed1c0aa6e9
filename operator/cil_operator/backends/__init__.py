"""The kinds of child that can run an attempt. Each has one module that builds it and reads it."""
