"""trust.py on small programs that keep and break its rule."""

import pytest

import trust

DECLARED = "void process_require_confined(void), reader(void), job(void), format(void);\n"
ENTRY = "void job(void)\n{\n    process_require_confined();\n    reader();\n}"
LATE = "void job(void)\n{\n    reader();\n    process_require_confined();\n}"
MAIN = "launcher/cli/main.c:main"


@pytest.mark.parametrize("main, job, expected", [
    ("int main(void) { job(); format(); }", ENTRY, []),
    ("void unused(void) { reader(); } int main(void) {}", ENTRY, []),
    ("int main(void) { reader(); }", ENTRY, [f"{MAIN} -> fs/gate.c:reader"]),
    ("int main(void) { job(); }", LATE, [f"{MAIN} -> launcher/worker/job.c:job"]),
    ("static void (*table[])(void) = {reader}; static void f(void) { table[0](); } int main(void) { f(); }", ENTRY,
     [f"{MAIN} -> launcher/cli/main.c:f -> launcher/cli/main.c:table -> fs/gate.c:reader"]),
], ids=["through-an-entry", "unreached", "direct", "late-check", "through-a-table"])
def test_trust(program, main, job, expected):
    top = program({
        "launcher/cli/main.c": DECLARED + main,
        "launcher/worker/job.c": DECLARED + job,
        "fs/gate.c": "void reader(void) {}",
        "fs/record/format.c": "void format(void) {}",
    })
    assert trust.check(top, top) == ["reached unconfined: " + way for way in expected]


def test_a_shared_file_is_no_way_to_a_reader(program):
    top = program({
        "launcher/cli/main.c": DECLARED + "int main(void) { format(); }",
        "fs/gate.c": "void reader(void) {}",
        "fs/record/format.c": DECLARED + "void format(void) { reader(); }",
    })
    assert trust.check(top, top) == [f"reached unconfined: {MAIN} -> fs/record/format.c:format -> fs/gate.c:reader"]
