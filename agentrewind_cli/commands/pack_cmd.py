import click

from agentrewind_cli.analysis.doctor.problems import problems_of
from agentrewind_cli.commands.flags import gathered
from agentrewind_cli.commands.flags.sessions import SessionChoice, json_option, selector_options
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.errors import EXIT_CHECK_FAILED, RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.store.bundle import save_bundle
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.views.terminal import plain, print_json, say


@click.command("pack")
@click.argument("selector", metavar="SESSION")
@click.argument("out", type=click.Path(dir_okay=False))
@selector_options
@click.option("--workspace", is_flag=True, help="Add the project's files as the run found them, except ignored ones.")
@click.option("--force", is_flag=True, help="Replace OUT if it exists.")
@click.option("--allow-secrets", is_flag=True, help="Pack it even if a secret is not redacted.")
@json_option
@gathered(which=SessionChoice)
def command(which: SessionChoice, out: str, workspace: bool, force: bool, allow_secrets: bool, as_json: bool) -> int:
    """Write a session as one file that you can send. The vault is left out, and the bytes are the same every time.

    OUT may be a URL, such as s3://BUCKET/KEY.
    """
    session = which.open()
    if not isinstance(session, StoredSession):
        raise RewindError(f"{session.path} is a log, which is not redacted.", "Run `agentrewind import` on it first.")
    problems = problems_of(session, secret_rules(sessions=[session]), installed())
    for problem in problems:
        say(str(problem))
    if not allow_secrets and any(problem.check == "secret" for problem in problems):
        say("Nothing was packed. Record the session again with --redact REGEX, or pass --allow-secrets.")
        return EXIT_CHECK_FAILED
    content = None
    if workspace:
        from agentrewind_cli.workspace.packing.gathering import gather

        content, secrets = gather(session, say)
        for path, rule in secrets.items():
            say(f"{path} in the workspace holds a secret ({rule}).")
        if secrets and not allow_secrets:
            say("Nothing was packed. To leave a file out, add it to .gitignore. Or pass --allow-secrets.")
            return EXIT_CHECK_FAILED
    save_bundle(session, out, content, force=force)
    redaction = session.meta.redaction
    if as_json:
        summary = {"enabled": redaction.enabled, "total": redaction.total, "byPattern": redaction.by_pattern}
        print_json({"id": session.id, "path": out, "redaction": summary})
        return 0
    print(f"redaction.enabled={str(redaction.enabled).lower()}\nredaction.total={redaction.total}")
    for pattern, count in redaction.by_pattern.items():
        print(plain(f"redaction.pattern={pattern} count={count}"))
    print(plain(out))
    return 0
