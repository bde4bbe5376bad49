"""Scaffolds for the scripted program."""

from pathlib import Path

import yaml

RUN = 'python3 "$PROGRAM" "$GATEWAY_URL"'


def program_scaffold(bench, command=RUN, **settings):
    program = {
        "files": str(Path(__file__).with_name("scripted_program.py")),
        "protocol": "openai-chat",
        "command": command,
        "version_command": "echo scripted 1.0",
    }
    path = bench.new_path("program.yaml")
    path.write_text(yaml.safe_dump({"program": program | settings}))
    return str(path)
