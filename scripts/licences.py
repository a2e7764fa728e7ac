"""Lists the licences of all that `pip install frugalfed` brings, and fails if one is the GPL.

    python scripts/licences.py

It reads the installed packages: what each declares for itself and for the code that it bundles,
and the native libraries in its wheel. The LGPL is allowed, and so is GCC's runtime exception.
"""

import argparse
import re
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = Path(__file__).parents[1] / "pyproject.toml"

# Wheels need not say what they bundle, so a library that is not listed here fails the check.
NATIVE_LIBRARIES = {
    "GPL-3.0 WITH GCC-exception-3.1": "gfortran gomp",
    "GPL-2.0": "x264 x265",
    "LGPL": "avcodec avformat avutil de265 heif quadmath swresample swscale",
    "NVIDIA's own": "cudart nvjpeg",
    "permissive": """
        aec aom avif blosc blosc2 brotlicommon brotlidec brotlienc charls cpcodec dav1d deflate
        freetype gif harfbuzz jpeg jpegxr jxl jxl_cms jxl_threads jxrglue lcms2 Lerc lz4 lzfse
        lzhamcomp lzhamdecomp lzhamdll lzma lzokay meshoptimizer openblasp openjp2 openjph png16
        scipy_openblas scipy_openblas64_ sharpyuv snappy SPERR sz SZ3c tiff uhdr vpx webp webpdemux
        webpmux Xau xcb z zfp zopfli zstd
    """,
}
LICENCE_OF = {name: key for key, names in NATIVE_LIBRARIES.items() for name in names.split()}
GPL = re.compile(r"\bA?GPL|(GNU|Affero) General Public", re.IGNORECASE)


def installed_with(requirements):
    """Those packages and all that they require, by name."""
    seen = set()
    waiting = [Requirement(text) for text in requirements]
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        for extra in {"", *wanted.extras}:
            if (name, extra) in seen:
                continue
            seen.add((name, extra))
            for needed in map(Requirement, distribution(name).requires or ()):
                if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                    waiting.append(needed)
    return {name: distribution(name) for name, _ in sorted(seen)}


def own_licence(package):
    """From the most exact field that the package fills."""
    fields = package.metadata
    classifiers = [
        each.rpartition(" :: ")[2]
        for each in fields.get_all("Classifier", ())
        if each.startswith("License ::")
    ]
    first_line = (fields.get("License") or "").strip().partition("\n")[0]
    declared = fields.get("License-Expression") or " AND ".join(classifiers) or first_line
    return declared or "see its licence file"


def bundled_licences(package):
    """(what, licence) for each native library, and each `License:` line of its licence files."""
    for file in package.files or ():
        if file.parent.name.endswith((".libs", ".dylibs")):
            name = re.match(r"(?:lib)?([^.-]*)", file.name)[1]
            yield f"lib{name}", LICENCE_OF.get(name)
        elif re.search("licen[cs]e|copying", file.name, re.IGNORECASE) and file.suffix != ".pyc":
            text = file.locate().read_text(encoding="utf-8", errors="replace")
            for line in re.findall(r"(?m)^\s*License: (.+)", text):
                yield file.name, line


def is_gpl(licence):
    """Whether some part leaves no choice but the GPL, with no exception for runtime libraries."""

    def binds(choice):
        return GPL.search(choice) and not re.search("GCC.(runtime.)?exception", choice, re.I)

    return any(all(map(binds, part.split(" OR "))) for part in licence.split(" AND "))


def problems(name, package):
    for what, licence in [("itself", own_licence(package)), *bundled_licences(package)]:
        if licence is None:
            yield f"{name} bundles {what}. Look up its licence, and add it to NATIVE_LIBRARIES."
        elif is_gpl(licence):
            yield f"{name} ({what}) is under {licence}. Replace it, or make it an extra."


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--quiet", action="store_true", help="print only the problems")
    quiet = parser.parse_args().quiet
    requirements = tomllib.loads(PROJECT.read_text())["project"]["dependencies"]
    found = []
    for name, package in installed_with(requirements).items():
        found += problems(name, package)
        if not quiet:
            natives = {each for each in bundled_licences(package) if each[0].startswith("lib")}
            notable = [f"{lib}: {kind}" for lib, kind in sorted(natives) if kind != "permissive"]
            print(f"{name} {package.version}", own_licence(package), *notable, sep="; ")
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
