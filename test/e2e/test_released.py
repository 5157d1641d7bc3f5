"""Whatever a release offered keeps working."""

from rig import ROOT, interface


def test_nothing_of_a_release_is_lacking():
    released = {line for path in (ROOT / "test/fixtures/interface").iterdir() for line in path.read_text().splitlines()}
    assert len(released) > 400 and released - interface.describe() == set()
