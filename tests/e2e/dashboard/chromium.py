"""The Chromium on PATH, driven by Playwright."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_FAINT_TEXTS = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const luminance = (colours) => {
    for (const colour of ["white", ...colours]) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => linear(c / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const layers = (node) =>
    node ? [...layers(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  const isFaint = (node) => {
    const behind = layers(node);
    const ratio = luminance(behind) / luminance([...behind, getComputedStyle(node).color]);
    return Math.max(ratio, 1 / ratio) < 4.5;
  };
  const hasText = (node) => [...node.childNodes].some((c) => c instanceof Text && c.data.trim());
  const shown = [...document.body.querySelectorAll("*")].filter((n) => n.checkVisibility());
  return shown.filter(hasText).filter(isFaint).map((node) => node.textContent);
}"""


@contextlib.contextmanager
def launch():
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    assert program, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


def faint_texts(page):
    """The texts whose contrast with their background is below the 4.5 that WCAG asks for."""
    return page.evaluate(_FAINT_TEXTS)
