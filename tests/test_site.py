"""The site that `make docs` builds, opened from its folder."""

import re

import pytest
from helpers import ROOT, python


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    python("-m", "mkdocs", "build", "--site-dir", folder, cwd=ROOT)
    return folder


@pytest.fixture
def page(browser):
    """A page that may ask for files alone."""
    page, asked = browser.new_page(viewport={"width": 1280, "height": 720}), []
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.context.close()
    assert [url for url in asked if url.startswith("http")] == []


def test_the_site_builds_with_every_page_of_the_manual(site):
    """This needs no browser, so a broken link fails the tests on every machine."""
    built = {path.stem for path in site.glob("*.html")}
    assert {path.stem for path in (ROOT / "docs").glob("*.md")} <= built


@pytest.mark.parametrize(("word", "name"), [("slip", "noise"), ("pose", "glossary")])
def test_a_search_leads_first_to_the_definition(word, name, page, site):
    page.goto((site / "index.html").as_uri())
    page.locator(".md-search__input").press_sequentially(word)
    first = page.locator(f".md-search-result__link:has(mark:text-matches('^{word}$', 'i'))").first
    assert f"/{name}.html" in first.get_attribute("href")


def test_the_logo_leads_to_the_first_page(page, site):
    page.goto((site / "loca.html").as_uri())
    targets = page.locator(".md-logo").evaluate_all("links => links.map(link => link.href)")
    assert set(targets) == {(site / "index.html").as_uri()}


def test_public_names_lead_to_signatures_without_private_code(page, site):
    page.goto((site / "api.html").as_uri())
    unlinked = page.locator("article table").first.locator("td:nth-child(2) > code")
    assert unlinked.all_inner_texts() == ["__version__", "PLAYING", "WON", "LOST"]
    page.click("article table a:has(code:text-is('Noise'))")
    signature = page.locator(":target + .doc-signature").inner_text()
    assert "".join(signature.split()).startswith("Noise(mean=0.0,std=0.0,")
    assert not re.search(r"\b_[a-zA-Z]", " ".join(page.locator(".doc-signature").all_inner_texts()))


def test_wide_tables_fit_a_laptop_and_keep_their_labels_on_a_phone(page, site):
    scroll = """tables => tables.map(table => {
        table.scrollLeft = 9999;
        return [table.scrollLeft, table.querySelector("td").getBoundingClientRect().left];
    })"""
    hidden = []
    for path in site.glob("*.html"):
        if not re.search(r"(</th>\s*<th.*){4}", path.read_text()):  # fewer than five columns
            continue
        page.set_viewport_size({"width": 1280, "height": 720})
        page.goto(path.as_uri())
        tables = page.locator(".md-typeset__scrollwrap")
        assert not any(left for left, _ in tables.evaluate_all(scroll)), path.name
        page.set_viewport_size({"width": 390, "height": 720})
        hidden += [label for left, label in tables.evaluate_all(scroll) if left]
    assert min(hidden) >= 0
