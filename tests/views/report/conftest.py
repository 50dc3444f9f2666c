import shutil

import pytest

CHROMIUMS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """The system's Chromium, with a HOME of its own, and able to reach only loopback."""
    from playwright.sync_api import sync_playwright

    if not (program := next(filter(None, map(shutil.which, CHROMIUMS)), None)):
        pytest.skip(f"none of {', '.join(CHROMIUMS)} is on the PATH")
    env = {"HOME": str(tmp_path_factory.mktemp("browser")), "PATH": "/usr/bin:/bin"}
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags, env=env)


@pytest.fixture
def show(browser, cli):
    """Opens the report of these sessions. The page's `faults`, its messages and requests, must end up empty."""
    pages = []

    def show(*args, **options):
        path = cli.folder / f"report-{len(pages)}.html"
        cli("report", *args, "--out", path)
        pages.append(page := browser.new_page(**options))
        page.faults = faults = []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield show
    for page in pages:
        page.close()
    assert [fault for page in pages for fault in page.faults] == []
