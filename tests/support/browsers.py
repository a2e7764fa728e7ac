"""Real browsers, as Debian ships them, that ask no other host."""

import os
from contextlib import contextmanager

import needs
from playwright.sync_api import sync_playwright

# This list replaces Playwright's own, so it repeats those that would ask other hosts.
FEATURES_OFF = (
    "AimEnabled,HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,"
    "PaintHolding,PreconnectToSearch,Translate,"
    # Chromium's own toolbars and spare processes cost as much as the page.
    "InitialWebUI,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,WebUIOmniboxAimPopup,"
    "WebUIOmniboxPopup,WebUIReloadButton"
)
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--disable-software-rasterizer",
    f"--disable-features={FEATURES_OFF}",
]
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,  # the tests' pages are at 127.0.0.1
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.proxy.type": 0,
    "dom.push.connection.enabled": False,
    # Its own pages and spare processes cost more than the tests.
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "browser.startup.page": 0,
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.ipc.processCount": 1,
    "fission.autostart": False,
    "layout.frame_rate": 20,
    "ui.prefersReducedMotion": 1,
}
NAMES = ["chromium", "firefox"]


@contextmanager
def launched(name="chromium"):
    program = needs.program("firefox-esr" if name == "firefox" else name)
    with sync_playwright() as playwright:
        if name == "chromium":
            browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        else:
            browser = playwright.firefox.launch(
                channel="moz-firefox",  # an unchanged Firefox, by WebDriver BiDi
                executable_path=program,
                firefox_user_prefs=FIREFOX_PREFERENCES,
                env=os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"},
            )
        with browser:
            yield browser
