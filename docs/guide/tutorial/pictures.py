"""Runs the tutorial's commands and makes its pictures: `python docs/guide/tutorial/pictures.py`.

It needs Chromium and the `dev` extra.
"""

import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

HERE = Path(__file__).resolve().parent
MARGIN = 4
METRICS = "#answers .answer.wide"
# By a part of the command that it follows: the picture's name, the page, and the first and last element to show.
PICTURES = {
    "audit": ("spectra", "study/report.html", "img[alt*=spectr i]", "img[alt*=spectr i]"),
    "fit --config starter/quick --data.path our-lab": ("report", "study/report.html", "header", METRICS),
    "--data.path only-age": ("false-result", "false-study/report.html", "#conclusion", METRICS),
    "evaluate": ("external", "study/report.html", METRICS, METRICS),
    "--report pages": ("person", "pages/sub-004-*.html", "header", "#deviations"),
}


def commands() -> list[str]:
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```", HERE.with_suffix(".md").read_text())
    return [line for block in blocks for line in block.splitlines()]


def photograph(page: Page, work: Path, name: str, file: str, first: str, last: str) -> None:
    page.goto(next(work.glob(file)).as_uri())
    top, bottom = (page.locator(each).first.bounding_box() for each in (first, last))
    assert top and bottom
    x, y = bottom["x"] - MARGIN, top["y"] - MARGIN
    size = {"width": bottom["width"] + 2 * MARGIN, "height": bottom["y"] + bottom["height"] + MARGIN - y}
    picture = page.screenshot(clip={"x": x, "y": y, **size}, full_page=True)
    colours = Image.open(io.BytesIO(picture)).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
    colours.save(HERE / f"{name}.png", optimize=True)


def main(work: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 800})
        for command in commands():
            subprocess.run([sys.executable, "-m", *shlex.split(command)], cwd=work, check=True)
            for part, picture in PICTURES.items():
                if part in command:
                    photograph(page, work, *picture)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
