"""`python -m cil_runtime.cli` is `cil`."""

from cil_runtime.cli.app import main

main()
