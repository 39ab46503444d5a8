"""MkDocs's hook. It replaces a comment such as `<!-- commands -->` in a page by that part of the reference.

Any words after the first are the part's arguments, as in `<!-- files study -->`.
"""

import re
from collections.abc import Callable
from typing import Any

from docs.hooks.commands import commands
from docs.hooks.files import files, predict_columns, predict_statuses
from docs.hooks.settings import class_settings, shipped_configs, study_settings

PARTS: dict[str, Callable[..., str]] = {
    part.__name__: part
    for part in (commands, study_settings, class_settings, shipped_configs, files, predict_columns, predict_statuses)
}


def on_page_markdown(markdown: str, **_: Any) -> str:
    marker = re.compile(rf"<!-- ({'|'.join(PARTS)})\b(.*?) -->")
    return marker.sub(lambda match: PARTS[match[1]](*match[2].split()), markdown)
