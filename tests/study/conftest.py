"""Fixtures for the tests of studies."""

from urllib.parse import urlsplit

import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


@pytest.fixture
def page(browser, request):
    """A page that may have no script error, and may ask only this machine."""
    page, errors, hosts = browser.new_page(**getattr(request, "param", {})), [], set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    yield page
    page.context.close()
    assert errors == []
    assert hosts - {None} == {"127.0.0.1"}
