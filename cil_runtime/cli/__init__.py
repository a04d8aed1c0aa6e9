"""The `cil` command."""
