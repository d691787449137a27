"""`python -m tools.contract` brings the spec's tables and the dissector's up to date with the layouts."""

from tools.contract import PROTOCOL, dissector, spec

for path, render in ((PROTOCOL / "SPEC.md", spec.render), (PROTOCOL / "relayd.lua", dissector.render)):
    path.write_text(render(path.read_text(encoding="utf-8")), encoding="utf-8")
