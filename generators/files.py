"""Lists the files that this package writes."""

from generators.cli_options import cli_options_page
from generators.reasons import reasons_page
from generators.reference import reference_page
from generators.variables import variables_page
from generators.version import files_with_version, project_version


def generated_files() -> dict[str, str]:
    return {
        "docs/cli-options.md": cli_options_page(),
        "docs/reasons.md": reasons_page(),
        "docs/reference.md": reference_page(),
        "docs/variables.md": variables_page(),
        **files_with_version(project_version()),
    }
