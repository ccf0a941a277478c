import json
import subprocess

import pytest


@pytest.fixture
def program(tmp_path):
    """Compiles the files, and returns the directory that is both the source's and the build's."""

    def compile_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        commands = [{"directory": str(tmp_path), "file": name, "output": name + ".o"}
                    for name in files if name.endswith(".c")]
        for command in commands:
            subprocess.run(["cc", "-I.", "-ffunction-sections", "-fdata-sections", "-c", command["file"],
                            "-o", command["output"]], cwd=tmp_path, check=True)
        (tmp_path / "compile_commands.json").write_text(json.dumps(commands))
        return tmp_path

    return compile_files
