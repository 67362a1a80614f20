"""The manual's examples, so that tests run what readers copy."""

import re

from ruamel.yaml import YAML

from tests.conftest import ROOT


def blocks(page, heading, kind):
    text = (ROOT / "docs" / page).read_text().partition(f"\n## {heading}\n")[2]
    found = re.findall(f"(?s)```{kind}\n(.*?)```", text.partition("\n## ")[0])
    assert found, f"{page} has no {kind} under {heading}"
    return [YAML(typ="safe").load(each) for each in found] if kind == "yaml" else found
