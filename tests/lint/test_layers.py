"""layers.py on small programs that break its rules."""

import pytest

import layers

CALLS_A = "void a(void); void b(void) { a(); }"
CALLS_B = "void b(void); void a(void) { b(); }"


@pytest.mark.parametrize("files, expected", [
    ({"fs/ops/a.c": '#include "a.h"\n' + CALLS_B, "fs/ops/a.h": "", "fs/core/b.c": "void b(void) {}"}, []),
    ({"fs/core/a.c": CALLS_B, "fs/ops/b.c": "void b(void) {}"}, ["points up: fs/core/a -> fs/ops/b: b"]),
    ({"fs/gate.c": '#include "fs/server.h"\nint a;', "fs/server.h": ""},
     ["points up: fs/gate -> fs/server: #include server.h"]),
    ({"fs/core/a.c": CALLS_B, "fs/core/b.c": CALLS_A},
     ["circle:\n    fs/core/a -> fs/core/b: b\n    fs/core/b -> fs/core/a: a"]),
    ({"fs/core/a.c": CALLS_B, "fs/core/a.h": "", "fs/core/b.c": '#include "a.h"\nvoid b(void) {}'},
     ["circle:\n    fs/core/a -> fs/core/b: b\n    fs/core/b -> fs/core/a: #include a.h"]),
    ({"fs/new/a.c": "int a;"}, ["not in the table of layers: fs/new/"]),
], ids=["down", "call-up", "include-up", "call-circle", "mixed-circle", "unknown-folder"])
def test_layers(program, files, expected):
    top = program(files)
    assert layers.check(top, top) == expected
