"""MkDocs's hook. It replaces a comment such as `<!-- commands -->` in a page by that part of the reference."""

from typing import Any

from docs.hooks.commands import commands
from docs.hooks.settings import class_settings, shipped_configs, study_settings

PARTS = (commands, study_settings, class_settings, shipped_configs)


def on_page_markdown(markdown: str, **_: Any) -> str:
    for part in PARTS:
        marker = f"<!-- {part.__name__} -->"
        if marker in markdown:
            markdown = markdown.replace(marker, part())
    return markdown
