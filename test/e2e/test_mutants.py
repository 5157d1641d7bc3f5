"""scripts/mutants is too slow for every run, so this at least keeps its patches in step with the source."""

import subprocess

import pytest
from rig import ROOT


@pytest.mark.parametrize("patch", sorted((ROOT / "test/simulation/faults").glob("*.patch")), ids=lambda path: path.stem)
def test_a_fault_can_still_be_put_back(patch):
    result = subprocess.run(["patch", "--dry-run", "--forward", "--fuzz=0", "--strip=1", f"--input={patch}"], cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
