"""A project that pip builds, also as editable, with no package from an index."""

_PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
_BACKEND = """
import os, pathlib, zipfile

def build(folder, files):
    name, info = "mine-1.0-py3-none-any.whl", "mine-1.0.dist-info"
    files[f"{info}/METADATA"] = "Metadata-Version: 2.1\\nName: mine\\nVersion: 1.0\\n"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n"
    files[f"{info}/RECORD"] = "".join(f"{file},,\\n" for file in files)
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        for file, text in files.items():
            wheel.writestr(file, text)
    return name

def build_wheel(folder, *_, **__):
    return build(folder, {"mine.py": pathlib.Path("src/mine.py").read_text()})

def build_editable(folder, *_, **__):
    return build(folder, {"mine.pth": os.path.abspath("src")})
"""


def write_project(folder, answer):
    """Its module `mine` is under src, so it can be imported only once it is installed."""
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / "pyproject.toml").write_text(_PYPROJECT)
    (folder / "backend.py").write_text(_BACKEND)
    (folder / "src/mine.py").write_text(f"ANSWER = {answer}")
