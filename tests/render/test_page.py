import base64
import io
import re

import numpy as np
import pytest
from browser import browser, open_page  # noqa: F401
from PIL import Image
from reports import LONG_NAME, photos, report_of, with_every_block

from cvlesson.render.blocks import Chart, Gallery, Picture, Table
from cvlesson.render.html import as_html
from cvlesson.render.pixels import sheet

HOSTILE = '<img src=x onerror="alert(1)">'


def embedded(page):
    found = re.findall(r"data:image/(?:png|jpeg);base64,([^\"]+)", page)
    return [Image.open(io.BytesIO(base64.b64decode(text))) for text in found]


def test_a_problem_has_its_pictures_and_its_table_beside_it():
    page = as_html(with_every_block("cat"))
    beside = re.search(r'<section id="problem-1".*?</section>', page, re.DOTALL)[0]
    assert all(text in beside for text in ("Images of cat leak.", "Move cat.", LONG_NAME, "Leaked images"))
    assert [(image.format, image.size) for image in embedded(beside)] == [("JPEG", (320, 240))] * 4
    assert set(re.findall(r'href="#([^"]+)', page)) == set(re.findall(r' id="([^"]+)', page))


def test_tiny_images_keep_every_pixel():
    pixels = np.random.default_rng(0).integers(0, 256, (28, 28, 3), np.uint8)
    (image,) = embedded(as_html(report_of(Gallery("Digits", [("", [Picture("7", pixels)])]))))
    assert (np.asarray(image) == pixels).all()


def test_the_page_stays_under_5_mb_and_says_what_it_left_out():
    noise = Picture("noise", np.random.default_rng(0).integers(0, 256, (320, 320, 3), np.uint8))
    galleries = [Gallery(f"Gallery {n}", [("pair", [noise] * 2)] * 60) for n in range(3)]
    page = as_html(report_of(*galleries, Table("all", "All", [{"id": LONG_NAME}] * 100_000)))
    assert len(page.encode()) < 5_000_000
    assert len(embedded(page)) >= 3 * 16
    notes = " ".join(re.findall(r'<p class="note">(.*?)</p>', page))
    assert (notes.count(" 120 "), notes.count(" 100,000 ")) == (3, 1)


def test_a_sheet_holds_its_charts_below_its_pictures():
    gallery = Gallery("Steps", [("one", photos(2))])
    chart = Chart("histogram", "Values", "pixels", (), [1, 5, 2], [1])
    alone, both = (Image.open(io.BytesIO(sheet(blocks))) for blocks in ([gallery], [gallery, chart]))
    assert both.height > alone.height + 200


MEASURE = """() => {
  const box = element => element.getBoundingClientRect(), all = query => [...document.querySelectorAll(query)];
  return {
    overflow: document.documentElement.scrollWidth - innerWidth,
    hidden: all("td").filter(cell => box(cell).right > innerWidth).length,
    scrolling: all(".scroll").filter(table => table.scrollWidth > table.clientWidth).length,
    broken: all("img").filter(image => !image.naturalWidth).length,
    smallest: Math.min(...all(".problem img").map(image => box(image).width)),
  };
}"""


@pytest.fixture(scope="module")
def page_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_text(as_html(with_every_block(HOSTILE, rows=200)), encoding="utf-8")
    return path


@pytest.mark.browser
@pytest.mark.parametrize("width", [390, 1280])
def test_nothing_is_out_of_sight_on_a_phone_or_a_desktop(open_page, page_file, width):  # noqa: F811
    page = open_page(page_file, width)
    page.evaluate("document.querySelectorAll('details').forEach(folded => folded.open = true)")
    measured = page.evaluate(MEASURE)
    assert measured.pop("smallest") >= 160
    assert measured == {"overflow": 0, "hidden": 0, "scrolling": 0, "broken": 0}
    assert f"Images of {HOSTILE} leak." in page.inner_text("#summary")


@pytest.mark.browser
def test_a_long_table_unfolds_and_code_is_selected_with_one_click(open_page, page_file):  # noqa: F811
    page = open_page(page_file)
    for table, at_first in ((page.locator(".problem .Table"), 0), (page.locator("#section-1 .Table").first, 12)):
        assert table.locator("tbody tr:visible").count() == at_first
        table.locator("summary").click()
        assert table.locator("tbody tr:visible").count() == 200
    page.click(".Code pre")
    assert page.evaluate("getSelection().toString()").strip() == f"def name():\n    return {HOSTILE!r}"


@pytest.mark.browser
@pytest.mark.parametrize("dark", [False, True])
def test_all_text_has_the_contrast_that_wcag_asks_for(open_page, page_file, dark):  # noqa: F811
    def luminance(colour):
        values = np.array(re.findall(r"\d+", colour)[:3], float) / 255
        return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722]

    pairs = open_page(page_file, dark=dark).evaluate("""() => [...document.querySelectorAll("body *")].map(element => {
      let behind = element;
      while (getComputedStyle(behind).backgroundColor == "rgba(0, 0, 0, 0)") behind = behind.parentElement;
      return [getComputedStyle(element).color, getComputedStyle(behind).backgroundColor];
    })""")
    for ink, paper in (map(luminance, pair) for pair in set(map(tuple, pairs))):
        assert (ink > paper) == dark
        assert (max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) >= 4.5
