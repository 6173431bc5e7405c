import pytest

from inspector.case.diagnosis import diagnose_case
from inspector.demo.injection import INJECTABLE_CAUSES
from inspector.demo.injection.cases import create_faulty_example


@pytest.mark.parametrize("cause", INJECTABLE_CAUSES)
def test_every_cause_has_an_example_that_shows_it(cause):
    _, case = create_faulty_example(cause, 0, None)
    assert [finding.cause for finding in diagnose_case(case).findings][:1] == [cause]
