"""Prints tools/constraints.txt, with each of relayd's own requirements at the lowest version it allows."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent


def lowest(requirement: Requirement) -> str:
    for bound in requirement.specifier:
        if bound.operator == ">=":
            return bound.version
    raise SystemExit(f"pyproject.toml gives {requirement.name} no lower bound")


def main() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "tools" / "constraints.txt").read_text().splitlines()
    pins = (line.split("==") for line in lines if not line.startswith("#"))
    versions = {canonicalize_name(name): version for name, version in pins}
    for requirement in map(Requirement, project["dependencies"] + project["optional-dependencies"]["tanks"]):
        versions[canonicalize_name(requirement.name)] = lowest(requirement)
    for name, version in versions.items():
        print(f"{name}=={version}")


if __name__ == "__main__":
    main()
