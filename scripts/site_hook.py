"""For MkDocs: brings the pages at the project's root, and the files that the manual links to, into
the site. The same relative links then serve a checkout and the site."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
OUTER_PAGES = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"]
LINK = re.compile(r"\]\(([^)#:]+)(?:#[^)]*)?\)")


def on_files(files: Files, config: Any) -> Files:
    pages = [*(ROOT / name for name in OUTER_PAGES), *(ROOT / "docs").glob("*.md")]
    linked = {(it.parent / to).resolve() for it in pages for to in LINK.findall(it.read_text())}
    for path in sorted({*pages, *linked}):
        if path.is_file() and not path.is_relative_to(ROOT / "docs"):
            name = path.relative_to(ROOT).as_posix()
            files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    # Markdown takes only one word after a fence.
    markdown = markdown.replace("```text output", "```text")
    return re.sub(r"\]\((docs|\.\.)/", "](", markdown)
