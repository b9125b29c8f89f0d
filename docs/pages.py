"""Gathers the site's pages in build/manual/, from which Zensical builds it.

To those in docs/ it adds the README, the reference, and each script that a page links to.
"""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parent.parent
MODULES = "jaxreg", "select", "optim", "augment", "validation", "ensemble", "linen", "nnx"
# A link that leaves docs/, to an example or a test.
SOURCE = re.compile(r"\]\(((?:\.\./)*)\.\./([\w/]+)\.py\)")


def pages():
    """The text of each page, by its path in the site."""
    docs = ROOT / "docs"
    texts = {p.relative_to(docs).as_posix(): p.read_text("utf-8") for p in docs.rglob("*.md")}
    readme = (ROOT / "README.md").read_text("utf-8")
    texts["index.md"] = re.sub(r"\]\(([\w/]+\.py)\)", r"](../\1)", readme).replace("](docs/", "](")
    for path, text in list(texts.items()):
        texts[path] = SOURCE.sub(r"](\1source/\2.md)", text)
        for _, script in SOURCE.findall(text):
            code = (ROOT / f"{script}.py").read_text("utf-8")
            texts[f"source/{script}.md"] = f"# {script}.py\n\n```python\n{code}```\n"
    for module in MODULES:
        name = "jaxreg" if module == "jaxreg" else f"jaxreg.{module}"
        texts[f"api/{module}.md"] = f"# {name}\n\n::: {name}\n"
    return texts


def main(folder=ROOT / "build" / "manual"):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "docs", folder, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    for path, text in pages().items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8")


if __name__ == "__main__":
    main()
