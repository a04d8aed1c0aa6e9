"""The command table, and the one place where errors become messages and exit codes."""

import signal
import sys
from typing import Annotated

import typer
from pydantic import ValidationError

from cil_runtime import __version__
from cil_runtime.api.errors import CilError, Reason, describe
from cil_runtime.api.extras import missing_extra
from cil_runtime.cli.check_simulator import check_simulator
from cil_runtime.cli.compare import compare
from cil_runtime.cli.diagnose import diagnose
from cil_runtime.cli.doctor import doctor
from cil_runtime.cli.evaluate import evaluate
from cil_runtime.cli.export import export
from cil_runtime.cli.init import init
from cil_runtime.cli.inspect import inspect
from cil_runtime.cli.output import end_results
from cil_runtime.cli.report import report
from cil_runtime.cli.run import run
from cil_runtime.cli.validate import validate
from cil_runtime.cli.verify import verify
from cil_runtime.processes import CleanExit
from cil_runtime.reporting.logs import configure_logging

COMMANDS = (
    init,
    validate,
    run,
    inspect,
    verify,
    evaluate,
    diagnose,
    compare,
    export,
    check_simulator,
    doctor,
    report,
)
_BAD_INPUT = {
    Reason.INVALID_SETTINGS,
    Reason.NOT_FOUND,
    Reason.FINGERPRINT_MISMATCH,
    Reason.SCHEMA_MISMATCH,
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in COMMANDS:
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cil {__version__}")
        raise typer.Exit


@app.callback()
def _cil(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Counterfactual robot learning: generate datasets, train policies and look at both."""


def main() -> None:
    """Exit with 0 when done, 1 on failure, 2 on bad input and 130 when interrupted."""
    configure_logging(as_json=False)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is not signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)
    clean_exit, code = CleanExit(), 1
    try:
        _run_command()
    except SystemExit as ending:
        code = ending.code if isinstance(ending.code, int) else int(bool(ending.code))
        raise
    finally:
        end_results()
        clean_exit.begin(code)


def _run_command() -> None:
    try:
        app(prog_name="cil")
    except CilError as error:
        _fail(error)
    except ModuleNotFoundError as error:
        if known := missing_extra(error.name):
            _fail(known)
        raise
    except ValidationError as error:
        # Commands build models from their arguments, such as a Location from a URI.
        _fail(CilError(Reason.INVALID_SETTINGS, describe(error.errors()[0])))


def _fail(error: CilError) -> None:
    for line in error.message.splitlines():
        print(f"error: {line}", file=sys.stderr)
    sys.exit(2 if error.reason in _BAD_INPUT else 1)
