"""Entry points must not obtain a `Reader`. A caller creates one without an import, so import-linter cannot check it."""

import ast
import tomllib

import pytest

from tests.support.instance import ROOT

CONTRACT_NAME = "Entry points reach storage only through services"


def list_entry_point_modules():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    return next(contract["source_modules"] for contract in contracts if contract["name"] == CONTRACT_NAME)


@pytest.mark.parametrize("module", list_entry_point_modules())
def test_an_entry_point_obtains_no_reader(module):
    path = ROOT.joinpath(*module.split("."))
    reader_accesses = [
        f"{file.relative_to(ROOT)}:{node.lineno}"
        for file in (path.rglob("*.py") if path.is_dir() else [path.with_suffix(".py")])
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in ("create_reader", "reader")
    ]
    assert reader_accesses == []
