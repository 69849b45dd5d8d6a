"""Fixtures for the tests of studies."""

from urllib.parse import urlsplit

import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


@pytest.fixture
def page(browser, request):
    """A page whose tabs may have no script error, and may ask only this machine."""
    context, errors, hosts = browser.new_context(**getattr(request, "param", {})), [], set()
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    yield context.new_page()
    context.close()
    assert errors == []
    assert hosts - {None} == {"127.0.0.1"}
