from urllib.parse import urlsplit

import browsers
import pytest
from pages import Server, settle
from playwright.sync_api import expect

SMALL = {"width": 720, "height": 520}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="package", params=browsers.NAMES)
def browser(request):
    with browsers.launched(request.param) as found:
        yield found


class Window:
    """One person's browser window. It serves many tests, since opening one is what costs most."""

    def __init__(self, browser):
        self.page = browser.new_context(ignore_https_errors=True, viewport=SMALL).new_page()
        self.faults = []
        self.page.on("request", self._note_stray)
        self.page.on("pageerror", self._note_error)
        self.page.on("dialog", lambda dialog: dialog.accept())

    def _note_error(self, error):
        # For a screenshot Playwright adds a style element, which the page's policy refuses.
        if "style-src-elem" not in error.message:
            self.faults.append(error)

    def _note_stray(self, request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
            self.faults.append(request.url)

    def clear(self):
        self.page.goto("about:blank")
        self.page.context.clear_cookies()
        faults, self.faults = self.faults, []
        return faults


@pytest.fixture(scope="package")
def _windows(browser):
    return []


@pytest.fixture
def visit(browser, _windows):
    """Opens a link as another person would. No script may fail, and no other host be asked."""
    used = []

    def open_link(link, viewport=SMALL):
        if len(used) == len(_windows):
            _windows.append(Window(browser))
        used.append(_windows[len(used)])
        page = used[-1].page
        if page.viewport_size != viewport:
            page.set_viewport_size(viewport)
        page.bring_to_front()  # in Firefox, Space presses no button of a window behind another
        page.goto(link)
        if link.startswith("http"):
            settle(page)
        return page

    yield open_link
    assert [fault for window in used for fault in window.clear()] == []


@pytest.fixture
def server():
    """Not yet started."""
    made = Server()
    yield made
    made.stop()
