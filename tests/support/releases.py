"""What users stored with earlier releases. The scripts in tests/released say what each holds."""

import json
import tarfile
from pathlib import Path

ARCHIVES = Path(__file__).parents[1] / "released"


def unpack(release, folder=".", only=()):
    """Unpack a release's archive, or `only` some of its folders. Return that release's results.

    A site comes with its images.
    """
    folder = Path(folder).absolute()
    wanted = ["expected.json", *only, *(f"{name}-images" for name in only)]
    with tarfile.open(ARCHIVES / f"{release}.tar.xz") as archive:
        for member in archive:
            if not only or any(map(Path(member.name).is_relative_to, wanted)):
                archive.extract(member, folder, filter="data")
    for path in folder.rglob("*.yaml"):
        path.write_text(path.read_text().replace("/ROOT", str(folder)))
    return json.loads((folder / "expected.json").read_text())
