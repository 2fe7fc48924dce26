"""`space conformance`. With --url it runs on any system, so nothing here imports Linux's parts."""

import functools
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from conformance.runner import diff as comparison
from conformance.runner import report as reports
from conformance.runner import session
from conformance.runner.errors import CannotRun
from conformance.runner.selection import Selection, features_named
from space.cli import targets

_FILES = ("report.json", "junit.xml", "report.html")

app = typer.Typer()

_option = functools.partial(typer.Option, rich_help_panel="The cases")


@app.callback(invoke_without_command=True)
def conformance(
    context: typer.Context,
    url: targets.Url = None,
    sandbox_url: targets.SandboxUrl = None,
    domain: targets.Domain = None,
    runtime: targets.Runtime = None,
    essential: Annotated[
        bool, _option("--essential", help="A short pass over every capability.")
    ] = False,
    feature: Annotated[
        list[str] | None, _option("--feature", "-f", metavar="NAMES", help="Such as commands,pty.")
    ] = None,
    match: Annotated[
        str | None, _option("--match", "-k", metavar="TEXT", help="In the name; * is any text.")
    ] = None,
    no_extensions: Annotated[
        bool, _option("--no-extensions", help="Leave out what is SPACE's own.")
    ] = False,
    fail_fast: Annotated[
        bool, _option("--fail-fast", "-x", help="Stop at the first failure.")
    ] = False,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where the reports go.")
    ] = Path("conformance-report"),
) -> None:
    """Test an E2B-compatible server through the official SDK, and write reports."""
    if context.invoked_subcommand:
        return
    with targets.advice_on_failure():
        targets.require_extra()
        from conformance.runner import junit, page, preflight
        from conformance.runner.terminal import Terminal

        selection = Selection(essential, features_named(feature or []), match, not no_extensions)
        with targets.as_the_user():
            _require_writable(output)
        terminal = Terminal()
        with targets.server_under_test(url, sandbox_url, domain, runtime) as target:
            target = preflight.check(target)
            terminal.say(f"Testing {target.url}: {selection}.")
            with terminal.showing_progress():
                report = session.run(target, selection, terminal, fail_fast=fail_fast)
            contents = report.to_json(), junit.render(report), page.render(report)
            with targets.as_the_user():
                output.mkdir(parents=True, exist_ok=True)
                for name, content in zip(_FILES, contents, strict=True):
                    (output / name).write_bytes(content)
        terminal.summary(report)
        terminal.say(f"Wrote {output / 'report.html'}, with report.json and junit.xml beside it.")
    raise typer.Exit(0 if report.succeeded else 1)


@app.command()
def diff(
    a: Annotated[Path, typer.Argument(metavar="A.json", help="A report, or its directory.")],
    b: Annotated[Path, typer.Argument(metavar="B.json", help="Another.")],
) -> None:
    """Show where two servers differ. The exit status is 1 if they do."""
    from conformance.runner.terminal import Terminal

    with targets.advice_on_failure():
        first, second = (reports.load(p / "report.json" if p.is_dir() else p) for p in (a, b))
        differences = comparison.between(first, second)
        Terminal().differences(first, second, differences)
    raise typer.Exit(1 if differences else 0)


def _require_writable(output: Path) -> None:
    """Checks this before the run, which takes minutes, and leaves no empty directory behind."""
    try:
        nearest = next(path for path in (output, *output.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise CannotRun(f"Cannot write to {output}: {error.strerror}. Change --output.") from None
