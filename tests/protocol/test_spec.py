import re

from tools.contract import PROTOCOL, spec
from tools.contract.shapes import CODES, LAYOUTS

SPEC = (PROTOCOL / "SPEC.md").read_text()


def test_the_tables_are_current():
    assert spec.render(SPEC) == SPEC, "run python -m tools.contract"


def test_every_layout_and_every_list_of_codes_has_a_table():
    shown = {name for _, name in spec.BLOCK.findall(SPEC)}
    kinds_of_items = {"EventKind", "Request", "UpItem", "DownItem", "CheckpointItem"}
    assert {*LAYOUTS, *CODES} - shown == {"DATAGRAM", "PieceFlag"} | kinds_of_items


def test_links_within_the_spec_lead_to_headings():
    headings = re.findall(r"^#+ (.*)", SPEC, re.MULTILINE)
    anchors = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
    links = set(re.findall(r"\]\(#(.*?)\)", SPEC))
    assert links and links <= anchors
