"""Gathers the site's pages in build/manual/, from which Zensical builds it.

To those in docs/ it adds the README, the changelog, the reference and each linked script.
"""

import importlib
import re
import shutil
from pathlib import Path

import jaxreg

ROOT = Path(__file__).parent.parent
# The reference has a page for each of these packages, whose names are used as `jaxreg.<name>`,
TOPICS = {
    "noise": "Dropout and noise",
    "normalization": "Normalization",
    "losses": "Losses",
    "penalties": "Penalties",
    "stopping": "Stopping rules",
    "scalers": "Scalers",
}
# and for each of these, which users import.
MODULES = "select", "optim", "augment", "validation", "ensemble", "linen", "nnx"
# A link that leaves docs/, to an example or a test.
SOURCE = re.compile(r"\]\(((?:\.\./)*)\.\./([\w/]+)\.py\)")
UNSEARCHED = "---\nsearch: {exclude: true}\n---\n\n"


def reference(package):
    """A page on which mkdocstrings renders the public names of a package, in alphabetical order."""
    module = importlib.import_module(f"jaxreg.{package}")
    home = jaxreg if package in TOPICS else module
    names = sorted(set(module.__all__) & set(home.__all__), key=str.lower)
    title = TOPICS.get(package, module.__name__)
    entries = "".join(f"\n::: {home.__name__}.{name}\n" for name in names)
    where = " Use these names as `jaxreg.<name>`." if package in TOPICS else ""
    return f"# {title}\n\n{module.__doc__}{where}\n{entries}"


def pages():
    """The text of each page, by its path in the site."""
    docs = ROOT / "docs"
    texts = {p.relative_to(docs).as_posix(): p.read_text("utf-8") for p in docs.rglob("*.md")}
    readme = (ROOT / "README.md").read_text("utf-8")
    texts["index.md"] = re.sub(r"\]\(([\w/]+\.py)\)", r"](../\1)", readme).replace("](docs/", "](")
    texts["CHANGELOG.md"] = (ROOT / "CHANGELOG.md").read_text("utf-8")
    for path, text in list(texts.items()):
        texts[path] = SOURCE.sub(r"](\1source/\2.md)", text)
        for _, script in SOURCE.findall(text):
            code = (ROOT / f"{script}.py").read_text("utf-8")
            texts[f"source/{script}.md"] = f"{UNSEARCHED}# {script}.py\n\n```python\n{code}```\n"
    return texts | {f"api/{package}.md": reference(package) for package in (*TOPICS, *MODULES)}


def main(folder=ROOT / "build" / "manual"):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "docs", folder, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    for path, text in pages().items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8")


if __name__ == "__main__":
    main()
