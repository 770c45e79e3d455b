"""The web page, in headless Chromium from PATH."""

import os
import shutil
from urllib.parse import urlsplit

import pytest
from helpers import BUNDLE, generate_pairs
from loopback_server import run_server
from playwright.sync_api import expect, sync_playwright

from mt_dist import Translator

SOURCES = generate_pairs(2)[0]
DOUBTFUL_CONFIDENCE = 0.3
MARKUP = '<img src="x" onerror="window.injected = true">'
DROP_FILE = """([name, content]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([content], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def port(translator):
    with run_server(translator) as port:
        yield port


@pytest.fixture(scope="module")
def browser():
    if (path := shutil.which("chromium")) is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser):
    """Also checks that the page raises no error, and requests nothing from another host."""
    errors, hosts = [], set()

    def open_page(port, **context_options):
        page = browser.new_page(**context_options)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda x: "Content Security Policy" in x.text and errors.append(x.text))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.goto(f"http://127.0.0.1:{port}")
        expect(page.locator("#target")).to_have_value("en")
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not errors and hosts == {"127.0.0.1"}


def type_text(page, translator, text):
    page.get_by_label("Text to translate").fill(text)
    expected = "\n".join(translator.translate(text.split("\n")))
    expect(page.locator("#output")).to_have_js_property("textContent", expected)


def list_aligned_words(translator, lines):
    """The source word, the target word and the confidence of each target word."""
    return [
        (line[slice(*link.source)], result.text[slice(*link.target)], word.confidence)
        for line, result in zip(lines, translator.translate_detailed(lines), strict=True)
        for link, word in zip(result.alignment, result.word_confidences, strict=True)
    ]


def test_typing_marks_doubtful_words_and_hover_shows_the_source(open_page, port, translator):
    page = open_page(port)
    # Each emoji is two UTF-16 units, and the second line is unlike the model's training data.
    lines = [f"😀😀 {SOURCES[0]}", "", "Veuillez vérifier les freins du véhicule.", SOURCES[1]]
    type_text(page, translator, "\n".join(lines))
    words = list_aligned_words(translator, lines)
    doubtful_words = [word for _, word, confidence in words if confidence < DOUBTFUL_CONFIDENCE]
    assert 0 < len(doubtful_words) < len(words)
    expect(page.locator("#output .doubtful")).to_have_text(doubtful_words)
    for index in 2, len(words) - 2:
        page.locator("#output .word").nth(index).hover()
        expect(page.locator("#source-mirror mark")).to_have_js_property(
            "textContent", words[index][0]
        )
        expect(page.get_by_role("status")).to_contain_text("{} → {}".format(*words[index]))


def test_page_works_by_keyboard(open_page, port, translator, tmp_path):
    page = open_page(port, permissions=["clipboard-read", "clipboard-write"])
    (expected,) = translator.translate(SOURCES[:1])
    (path := tmp_path / "notes.txt").write_text(SOURCES[0], "utf-8")
    # Registered early, because Playwright starts to intercept the dialog asynchronously.
    page.on("filechooser", lambda chooser: chooser.set_files(path))
    expect(page.get_by_label("Text to translate")).to_be_focused()
    page.keyboard.type(SOURCES[0])
    expect(page.locator("#output")).to_have_text(expected)
    for key in "Tab", "Tab", "ArrowRight", "ArrowRight":
        page.keyboard.press(key)
    source_word = list_aligned_words(translator, SOURCES[:1])[1][0]
    expect(page.locator("#source-mirror mark")).to_have_text(source_word)
    for key in "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Copied")).to_be_focused()
    assert page.evaluate("navigator.clipboard.readText()") == expected

    page.keyboard.press("Tab")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert download.value.path().read_text("utf-8") == expected


def test_dropped_file_is_downloaded_and_all_text_stays_text(open_page, port, translator):
    page = open_page(port)
    with page.expect_download() as download:
        page.evaluate(DROP_FILE, ["été.html", f"<h1>{SOURCES[0]}</h1>"])
    assert download.value.suggested_filename == "été.en.html"
    expected = "<h1>{}</h1>".format(*translator.translate(SOURCES[:1]))
    assert download.value.path().read_text("utf-8") == expected

    page.evaluate(DROP_FILE, [f"{MARKUP}.json", "{"])
    expect(page.locator("#files .error")).to_contain_text(f"{MARKUP}.json")
    type_text(page, translator, f"{MARKUP}{SOURCES[0]}")
    expect(page.locator("#output")).to_contain_text(MARKUP)
    page.locator("#output .word").last.hover()
    assert page.locator("img").count() == 0 and not page.evaluate("window.injected")


def test_encoding_field_appears_for_a_file_that_needs_it(open_page, port, translator):
    page, text = open_page(port), f"{SOURCES[0]} été"
    file = {"name": "a.txt", "mimeType": "text/plain", "buffer": text.encode("cp1252")}
    expect(page.get_by_label("Encoding")).to_be_hidden()
    page.locator("#file").set_input_files(file)
    page.get_by_label("Encoding").fill("windows-1252")
    with page.expect_download() as download:
        page.locator("#file").set_input_files(file)
    assert [download.value.path().read_text("utf-8")] == translator.translate([text])


def test_phone_layout_with_api_key_models_and_detection(open_page, translator):
    adapted = Translator(BUNDLE, glossary={SOURCES[0].split()[1]: "Zyx"})
    with run_server(("general", translator), ("adapted", adapted), api_key="secret") as port:
        page = open_page(
            port, viewport={"width": 320, "height": 640}, has_touch=True, is_mobile=True
        )
        page.get_by_label("Text to translate").fill(SOURCES[0])
        expect(page.get_by_role("alert")).to_contain_text("api_key is missing")
        page.get_by_label("API key").fill("secret")
        page.locator("#model").select_option("adapted")
        page.locator("#source").select_option("auto")
        expect(page.locator("#output")).to_contain_text("Zyx")
        expect(page.locator("#detected")).to_have_text("Detected: French")
        expect(page.get_by_role("alert")).to_be_hidden()
        page.locator("#output .word", has_text="Zyx").tap()
        expect(page.locator("#source-mirror mark")).to_have_text(SOURCES[0].split()[1])
        assert page.evaluate("document.documentElement.scrollWidth") == 320
