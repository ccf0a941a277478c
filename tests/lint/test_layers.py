"""layers.py on small programs that break its rules."""

import json
import subprocess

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
def test_layers(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    commands = [{"directory": str(tmp_path), "file": name, "output": name + ".o"}
                for name in files if name.endswith(".c")]
    for command in commands:
        subprocess.run(["cc", "-I.", "-c", command["file"], "-o", command["output"]], cwd=tmp_path, check=True)
    (tmp_path / "compile_commands.json").write_text(json.dumps(commands))
    assert layers.check(tmp_path, tmp_path) == expected
