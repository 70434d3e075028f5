"""`python -m generators` rewrites the generated files under the current directory."""

from pathlib import Path

from generators.files import generated_files

for name, content in generated_files().items():
    Path(name).write_text(content, encoding="utf-8")
