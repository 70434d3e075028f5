"""Both wheels provide `rota_sdk`, and neither may break the other."""

import subprocess
import venv
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def build_wheel(project, directory):
    (wheel,) = WheelBuilder(str(project)).build(directory=str(directory), versions=["standard"])
    return zipfile.ZipFile(wheel)


def test_the_wheels_share_no_file_and_rota_alone_provides_the_sdk(tmp_path):
    with build_wheel(ROOT, tmp_path) as rota, build_wheel(ROOT / "sdk", tmp_path) as sdk:
        assert set(rota.namelist()) & set(sdk.namelist()) == set()

        venv.create(tmp_path / "venv", symlinks=True)
        (site_packages,) = tmp_path.glob("venv/lib/*/site-packages")
        rota.extractall(site_packages)

    program = "import rota, rota_sdk.flows; print(rota_sdk.__file__)"
    location = subprocess.check_output([tmp_path / "venv/bin/python", "-I", "-c", program], text=True)
    assert Path(location.strip()).is_relative_to(site_packages)
