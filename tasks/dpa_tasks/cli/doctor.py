import json
from dataclasses import asdict

import typer

from dpa_tasks.cli.options import AsJson, Home


def doctor(as_json: AsJson = False, home: Home = None) -> None:
    """Check settings, stores, versions and freshness, and say what to do. Exits 1 on a problem."""
    from dpa_tasks.doctor import examine_home

    findings = examine_home(home)
    if as_json:
        print(json.dumps({"findings": [asdict(finding) for finding in findings]}, indent=2))
    else:
        for finding in findings:
            print(f"{finding.level:<9}{finding.area:<11}{finding.message}")
            if finding.remedy:
                print(f"{'':<20}-> {finding.remedy}")
    if any(finding.level == "problem" for finding in findings):
        raise typer.Exit(1)
