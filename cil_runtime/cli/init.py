"""`cil init`."""

from importlib.resources import files


def init() -> None:
    """Print a commented starter file: cil init > job.yaml"""
    print(files("cil_runtime.cli").joinpath("starter.yaml").read_text("utf-8"), end="")
