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
