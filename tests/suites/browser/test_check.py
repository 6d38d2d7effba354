"""The check that every page gets, on pages that should fail it."""

import pytest
from conftest import check_page

PAGE = """<!doctype html><html lang=en><title>A page</title>
<meta http-equiv=Content-Security-Policy content="script-src 'none'">
<main><h1>A page</h1>{}</main>"""


@pytest.mark.parametrize("has_script", [False, True])
@pytest.mark.parametrize(
    ("html", "fault"),
    [
        ("<input>", "label"),
        ("<p style='color: #bbb'>Faint words</p>", "color-contrast"),
        ("<p style='width: 500px'>Wide words</p>", "sideways at 390"),
    ],
)
def test_a_faulty_page_fails_the_check(browser, has_script, html, fault):
    with browser.new_context(java_script_enabled=has_script) as context:
        page = context.new_page()
        page.set_content(PAGE.format("<p>Plain words</p>"))
        check_page(page)
        page.set_content(PAGE.format(html))
        with pytest.raises(AssertionError, match=fault):
            check_page(page)
