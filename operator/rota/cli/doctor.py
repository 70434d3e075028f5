"""The `rota doctor` command."""

import typer

from rota.cli.common import EXIT_FAILURE, Format, Output, Target, cluster_command, printable


@cluster_command
async def doctor(target: Target, output: Output = Format.TABLE) -> None:
    """Check the installation and your access to it, and show how to fix what is wrong.

    It checks the CRDs, your rights, the way to the read API, the versions, the leader, the database, and the
    namespace's receivers, workers and flows' outputs. It exits with 1 if a check fails.
    """
    from rota.cli.handlers.output import MACHINE_FORMATS, as_json, print_json
    from rota.client.doctor import Doctor

    findings = []
    async with Doctor.connect(target) as checker:
        async for finding in checker.findings():
            findings.append(finding)
            if output not in MACHINE_FORMATS:
                typer.echo(printable(f"{finding.result:<9}{finding.check:<11}{finding.detail}"))
                if finding.fix:
                    typer.echo(printable(f"{'':<20}Fix: {finding.fix}"))
    if output in MACHINE_FORMATS:
        print_json({"items": list(map(as_json, findings))}, output)
    if any(finding.result == "failed" for finding in findings):
        raise typer.Exit(EXIT_FAILURE)
