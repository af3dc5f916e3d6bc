"""Drives the built site in Chromium. Any request beyond the page itself, and any script error, fails the test."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

SITE = Path("build/web/site/index.html").absolute().as_uri()
expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    faults, contexts = [], []

    def open_page(address="", **options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1366, "height": 800}, "offline": True} | options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith((SITE, "blob:")) or faults.append(request.url))
        page.goto(address if address.startswith("file:") else SITE + address)
        expect(page.locator("#loading")).to_have_count(0)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
