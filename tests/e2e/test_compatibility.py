"""A store that a release wrote opens whole, and that release's commands give the answers they gave."""

import json
from pathlib import Path

import pytest

from release import Machine


def without_new_keys(actual, expected):
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: without_new_keys(actual[key], expected[key]) for key in expected if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return [without_new_keys(*pair) for pair in zip(actual, expected)]
    return actual


@pytest.mark.slow
@pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("released/*")), ids=lambda path: path.name)
def test_a_released_store_and_its_commands(release, request):
    machine = Machine(release)
    request.addfinalizer(machine.close)
    machine.unpack(release)
    for script, expected in json.loads((release / "answers.json").read_text()).items():
        assert without_new_keys(machine.answer(script), expected) == expected, script


@pytest.mark.slow
def test_an_old_log_that_names_wider_grants_gives_undo_no_more_rights(request):
    release = Path(__file__).parent / "released/7f385ec"
    machine = Machine(release)
    request.addfinalizer(machine.close)
    machine.unpack(release)
    (log,) = machine.me.glob(".local/share/wsfs/state/workspaces/steps/undo/*-1.1/log")
    forged = log.read_bytes().replace(b"\x1eP\t", b"\x1eP\t\trw\t/home/me/data\n\x1eP\t")
    log.write_bytes(forged.replace(b"/home/me/shop/gone", b"/home/me/data/planted"))

    result = machine.at_home("wsfs undo -w steps --to 1")
    assert result.returncode == 1 and "planted" in result.stdout, result
    assert not (machine.me / "data/planted").exists()
    machine.at_home("wsfs undo -w steps --to 1 --rw ~/data")
    assert (machine.me / "data/planted").read_text() == "gone\n"
