"""What a rater does in the browser."""

import json

from tests.study.studies import study


def sign_in(page, rater):
    page.fill("#name", rater)
    page.keyboard.press("Enter")


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def finish(page):
    """Reads to the item's end, and moves on."""
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.get_by_text("More below").wait_for(state="hidden")
    page.click("#next")


def save(page, path, button="#save"):
    with page.expect_download() as download:
        page.click(button)
    download.value.save_as(path)
    return json.loads(path.read_text("utf-8"))


def load(page, path):
    """Continues from a saved file, and returns what the page says of it."""
    if page.is_visible("#leave"):
        page.click("#leave")
    page.set_input_files("#file", path)
    return page.get_by_text(f"from {path.name}").inner_text()


def pressed(page):
    return [b.get_attribute("aria-label") for b in page.locator("[aria-pressed=true]").all()]


def report(*files):
    return json.loads(study("report", *files, "--json"))
