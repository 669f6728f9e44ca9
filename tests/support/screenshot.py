"""Opens a report in the system's Chromium.

python -m tests.support.screenshot REPORT.html PICTURE.png [--dark] [--height PIXELS]
"""

import argparse
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_WIDTH = 1200
_UNUSED_FEATURES = (
    # Chromium would start processes for these in each window, which costs more than the page.
    "SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,"
    # This list replaces Playwright's own, which has these.
    "AimEnabled,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,MediaRouter,"
    "NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch"
)
_OPTIONS = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--disable-gpu",
    f"--disable-features={_UNUSED_FEATURES}",
]
_DRAW_ALL = """async () => {
    const [x, y] = [scrollX, scrollY];
    const frame = () => new Promise(requestAnimationFrame);
    for (const figure of document.querySelectorAll("figure")) {
        const deadline = Date.now() + 120_000;
        do {
            if (Date.now() > deadline) throw new Error(`${figure.parentElement.id} is not drawn`);
            figure.querySelector(".plot").scrollIntoView();
            await frame();
            await frame();
        } while (figure.dataset.drawn !== figure.querySelector("select").value);
    }
    scrollTo(x, y);
}"""
_LAY_OUT_ALL = ".long { content-visibility: visible !important }"


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_OPTIONS)
        try:
            yield browser
        finally:
            browser.close()


def open_report(browser, report, scheme="light", scale=1, *, draw=True, **device):
    """The page once its charts are drawn, and a list that collects its errors and requests."""
    device = {"viewport": {"width": _WIDTH, "height": 900}, **device}
    page = browser.new_page(color_scheme=scheme, device_scale_factor=scale, offline=True, **device)
    page.set_default_timeout(120_000)
    trouble = []
    local = ("file:", "blob:", "data:")
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
    page.on("request", lambda ask: ask.url.startswith(local) or trouble.append(ask.url))
    page.goto(Path(report).resolve().as_uri())
    if draw:
        wait_for_charts(page)
    return page, trouble


def wait_for_charts(page):
    """The page draws a chart when it comes near the window, so this scrolls to each and back."""
    page.evaluate(_DRAW_ALL)


def main():
    parser = argparse.ArgumentParser(description="Take a picture of a report.")
    parser.add_argument("report")
    parser.add_argument("picture")
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--height", type=int, help="cut the picture off here")
    options = parser.parse_args()
    with chromium() as browser:
        page, trouble = open_report(browser, options.report, "dark" if options.dark else "light")
        page.add_style_tag(content=_LAY_OUT_ALL)
        clip = options.height and {"x": 0, "y": 0, "width": _WIDTH, "height": options.height}
        page.screenshot(path=options.picture, full_page=True, clip=clip)
    raise SystemExit("\n".join(trouble) or None)


if __name__ == "__main__":
    main()
