"""What a person does on the page."""

from own_data import read_csv
from playwright.sync_api import expect

CLOCK = """
window.clock = 0;
performance.now = () => (clock += 0.001);
Object.defineProperty(Event.prototype, "timeStamp", { get: () => performance.now() });
"""
"""Time passes on the page only in `look`, so no test waits and a busy machine changes nothing."""


def look(page):
    """The page takes no answer from somebody who cannot have seen the sample."""
    page.evaluate("""async () => {
      await Promise.allSettled([...document.images].map((image) => image.decode()));
      await new Promise((go) => setTimeout(go));
      clock += 300;
    }""")


def answer(page, *texts):
    """Type each text in one go, after a look."""
    for text in texts:
        look(page)
        page.keyboard.press(text) if text == "Delete" else page.keyboard.type(text)


def saved(page, count):
    expect(page.locator("#saving.saved")).to_have_text(f"{count} saved")
    return read_csv("checks.csv")


def labels(page, count):
    return [row["label"] for row in saved(page, count)]


def go(page, view, listing=None):
    page.get_by_role("link", name=view, exact=True).click()
    expect(page.locator("nav [aria-current]")).to_have_text(view)
    look(page)
    if listing:
        click(page.get_by_role("button", name=listing, exact=True))


def click(element):
    look(element.page)
    element.click()


def card(page, id_):
    return page.locator(".card", has=page.get_by_title(str(id_), exact=True))


def open_card(element):
    click(element)
    element.page.wait_for_selector("dialog .desk")


def poll(page):
    """As when the tab gets the focus, which spares the wait for its next request."""
    with page.expect_response("**/api/state"):
        page.evaluate("dispatchEvent(new Event('focus'))")


def wait_for_model(page):
    expect(page.locator("#working")).to_be_hidden()
