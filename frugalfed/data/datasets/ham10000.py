"""HAM10000 (Tschandl et al., 2018), in the layout of its own download."""

from frugalfed.core.errors import InputError, choices
from frugalfed.core.settings import DatasetSettings
from frugalfed.data.dataset import Dataset
from frugalfed.data.datasets.isic2018 import CLASSES, Lesions, find, rows, split_by_lesion
from frugalfed.data.datasets.published import folder_for


def ham10000(settings: DatasetSettings) -> Dataset:
    folder = folder_for(settings)
    names = (f"HAM10000_metadata{end}" for end in (".csv", "", ".tab", ".tsv"))
    if (sheet := find(folder, *names)) is None:
        raise InputError(
            f"{folder} has no HAM10000_metadata.csv. Put it there with HAM10000_images_part_1 and "
            "_part_2, or set dataset.path. dataset=isic2018 downloads the same images."
        )
    found: Lesions = {}
    for line, (image, lesion, name) in rows(sheet, "image_id", "lesion_id", "dx"):
        if name.upper() not in CLASSES:
            raise InputError(f"{sheet}, row {line}: {name!r} is no class. {choices(name, CLASSES)}")
        found[image] = name.upper(), lesion or image
    return split_by_lesion(folder, found, settings)


DATASET = ham10000
