import click

from agentrewind_cli.analysis.doctor.report import (
    Checkup,
    MachineIsolation,
    StoreCheckup,
    Verdict,
    check_store,
    checkup,
    verdict,
)
from agentrewind_cli.commands.flags.running import name_of
from agentrewind_cli.commands.flags.sessions import SessionChoice, json_option, session_choice
from agentrewind_cli.errors import EXIT_CHECK_FAILED, DamagedSession, RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.program.sandbox.probe import has_overlays, why_no_sandbox
from agentrewind_cli.store.folder import is_session
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.views.doctor import print_checkup
from agentrewind_cli.views.suggestions import suggested
from agentrewind_cli.views.terminal import print_json, say


@click.command("doctor")
@session_choice
@click.option("--self-check-network", is_flag=True, help="Instead, run the reading commands and report any socket.")
@json_option
def command(which: SessionChoice, self_check_network: bool, as_json: bool) -> int:
    """Check a session or a whole store for format errors, wrong hashes, unfinished runs and unredacted secrets.

    SESSION may also be a store. The default is the current store. Exits with 1 if there is a problem.
    It also says which isolation a re-run gets on this machine, and why.
    """
    selector, store, session_id, pick = which
    if self_check_network:
        from agentrewind_cli.commands.network_check import check_network, print_network_check

        network = check_network([] if which == SessionChoice(store=store) else which.words())
        (print_json if as_json else print_network_check)(network)
        return 0 if network.ok else EXIT_CHECK_FAILED
    report: Checkup | StoreCheckup | Verdict
    if session_id is None and pick is None and (whole := finder(store, say).store_named(selector)):
        report = check_store(whole)
    else:
        try:
            session = which.open()
            name = name_of(session, selector)
            report = checkup(session, installed(), lambda command, *flags: suggested(command, name, *flags))
        except DamagedSession:
            if not is_session(path := finder(store, say).locate(selector or session_id or "")[0].path):
                raise
            report = verdict(path, installed())
    report.isolation = _isolation()
    (print_json if as_json else print_checkup)(report)
    if isinstance(report, StoreCheckup) and not report.sessions:
        raise RewindError(f"There is no session in {report.path}.", "Name another store, or record one.")
    return 0 if report.ok else EXIT_CHECK_FAILED


def _isolation() -> MachineIsolation:
    if reason := why_no_sandbox():
        return MachineIsolation(level="copy", reason=reason)
    limit = "" if has_overlays() else ", but without overlays, so some writes outside the project fail"
    return MachineIsolation(level="sandbox", reason=f"bubblewrap works{limit}")
