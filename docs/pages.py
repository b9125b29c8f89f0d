"""MkDocs hooks for the pages that are not files here: the README, the reference and the source."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
MODULES = "jaxreg", "select", "optim", "augment", "validation", "ensemble", "linen", "nnx"
# A link that leaves docs/, to an example or a test.
SOURCE = re.compile(r"\]\(((?:\.\./)*)\.\./([\w/]+)\.py\)")


def on_files(files, config):
    pages = {"index.md": (ROOT / "README.md").read_text("utf-8").replace("](docs/", "](")}
    for module in MODULES:
        name = "jaxreg" if module == "jaxreg" else f"jaxreg.{module}"
        pages[f"api/{module}.md"] = f"# {name}\n\n::: {name}\n"
    for page in files.documentation_pages():
        for _, path in SOURCE.findall(page.content_string):
            code = (ROOT / f"{path}.py").read_text("utf-8")
            pages[f"source/{path}.md"] = f"# {path}.py\n\n```python\n{code}```\n"
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))
    return files


def on_page_markdown(markdown, **_):
    return SOURCE.sub(r"](\1source/\2.md)", markdown)
