"""Nothing public in Chainer is left undecided, and the coverage page says so."""

import re
import sys

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from ops import coverage_page


@pytest.mark.parametrize("package", [F, L], ids=["functions", "links"])
def test_everything_has_a_row_in_the_tables_or_a_reason_for_refusing_it(package):
    tested = coverage_page.tested_names()
    members = coverage_page.public(package)
    assert [name for name, target in members.items() if name not in tested and not coverage_page.reason(target)] == []


def test_every_member_of_variable_is_implemented_refused_or_only_calls_others():
    from_source = {"T", "as_layout", "copydata", "item", "mean", "reshape", "transpose"}
    members = coverage_page.public(chainer.Variable)
    assert {name for name, member in members.items() if not coverage_page.entry(member)} == from_source


def test_the_page_is_current():
    written, wanted = coverage_page.PAGE.read_text("utf-8"), coverage_page.page()
    if f"NumPy {coverage_page.minor(np.__version__)} and Python {coverage_page.minor(sys.version)}" not in written:
        # Other versions have other names, but for Chainer's.
        written, wanted = (re.search("## Chainer.*?## NumPy", text, re.DOTALL)[0] for text in (written, wanted))
    assert written == wanted, "run `make coverage`"
