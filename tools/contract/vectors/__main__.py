"""`python -m tools.contract.vectors` writes the vectors. Add cases; never change one that was released."""

from tools.contract import PROTOCOL
from tools.contract.vectors import render

for name, text in render():
    (PROTOCOL / "vectors" / name).write_text(text, encoding="utf-8")
