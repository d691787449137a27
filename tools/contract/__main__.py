"""`python -m tools.contract` brings the spec's tables up to date with the layouts."""

from tools.contract import PROTOCOL, spec

path = PROTOCOL / "SPEC.md"
path.write_text(spec.render(path.read_text()))
