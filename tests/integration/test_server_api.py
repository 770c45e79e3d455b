"""The server's endpoints, over HTTP on loopback."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit

import pytest
from helpers import BUNDLE, generate_pairs
from libretranslatepy import LibreTranslateAPI
from loopback_server import (
    FORM,
    JSON,
    MULTIPART,
    PAIR,
    copy_bundle,
    encode_multipart,
    run_server,
    send_request,
    translate,
    upload_file,
)

from mt_dist import Translator
from mt_dist.documents import SUFFIXES, translate_document
from mt_dist.serving import downloads

SOURCES = generate_pairs(200)[0]
TEXTS = {
    "fr": "La séance est ouverte, et nous pouvons commencer le débat.",
    "en": "The sitting is open, and we can begin the debate.",
    "de": "Die Sitzung ist eröffnet, und wir können mit der Aussprache beginnen.",
    "es": "Se abre la sesión y ahora podemos comenzar el debate de hoy.",
}
GLOSSARY = {SOURCES[0].split()[1]: "Zyx"}


@pytest.fixture(scope="module")
def port(translator):
    with run_server(translator, max_request_bytes=20_000, max_file_bytes=100_000) as port:
        yield port


def download_file(port, body):
    return send_request(port, urlsplit(body["translatedFileUrl"]).path)


def test_published_client_detects_and_translates_with_api_key(translator):
    with run_server(translator, api_key="clé") as port:
        url = f"http://127.0.0.1:{port}"
        client = LibreTranslateAPI(url, "clé")
        for language, text in TEXTS.items():
            (detection,) = client.detect(text)
            assert detection["language"] == language and 50 < detection["confidence"] <= 100
        assert [client.translate(TEXTS["fr"], "auto", "en")] == translator.translate([TEXTS["fr"]])
        assert client.languages() == [
            {"code": "en", "name": "English", "targets": []},
            {"code": "fr", "name": "French", "targets": ["en"]},
        ]
        for api_key in (None, "", "cle"):
            with pytest.raises(HTTPError, match="403"):
                LibreTranslateAPI(url, api_key).translate(SOURCES[0], "fr", "en")
            with pytest.raises(HTTPError, match="403"):
                LibreTranslateAPI(url, api_key).detect(SOURCES[0])
        assert upload_file(port, "a.txt", b"a")[0] == 403
        assert send_request(port, "/frontend/settings")[1]["keyRequired"]


def test_concurrent_requests_match_translator(port, translator):
    with ThreadPoolExecutor(64) as pool:
        responses = list(pool.map(lambda source: translate(port, source), SOURCES))
    assert responses == [(200, {"translatedText": x}) for x in translator.translate(SOURCES)]


def test_list_keeps_line_breaks_and_empty_texts(port, translator):
    first, second = translator.translate(SOURCES[:2])
    texts = [f"{SOURCES[0]}\r\n\n{SOURCES[1]}\n", "", SOURCES[1]]
    assert translate(port, texts, target="en-GB", alternatives=2)[1] == {
        "translatedText": [f"{first}\r\n\n{second}\n", "", second],
        "alternatives": [[], [], []],
    }
    assert translate(port, []) == (200, {"translatedText": []})


def test_form_multipart_and_query_string(port, translator):
    fields = [("q", SOURCES[0]), ("q", SOURCES[1]), ("alternatives", "0"), *PAIR.items()]
    for request in [
        ("/translate", urlencode(fields), f"{FORM}; charset=UTF-8"),
        ("/translate", encode_multipart(fields), MULTIPART),
        (f"/translate?{urlencode(fields)}", "", FORM),
        ("/translate", urlencode(PAIR | {"q": json.dumps(SOURCES[:2])}), FORM),
    ]:
        expected = {"translatedText": translator.translate(SOURCES[:2])}
        assert send_request(port, *request)[1] == expected


@pytest.mark.parametrize("q", ["[1]", "[]", '["a"] le chat', "[le chat]"])
def test_form_text_in_brackets_is_not_a_list(port, translator, q):
    body = send_request(port, "/translate", urlencode(PAIR | {"q": q}), FORM)[1]
    assert [body["translatedText"]] == translator.translate([q])


@pytest.mark.parametrize("value", [None, ""])
def test_null_or_empty_option_takes_its_default(port, value):
    options = dict.fromkeys(["format", "alternatives", "glossary", "model", "details"], value)
    assert translate(port, SOURCES[0], **options) == translate(port, SOURCES[0])


@pytest.mark.parametrize("source", ["auto", "AUTO"])
def test_auto_source_translates_french_copies_english_and_rejects_german(port, translator, source):
    uncertain_texts = ["Pizza", "123", ""]
    _, body = translate(port, [TEXTS["en"], TEXTS["fr"], *uncertain_texts], source=source)
    expected = [TEXTS["en"], *translator.translate([TEXTS["fr"], *uncertain_texts])]
    assert body["translatedText"] == expected
    assert [(x["language"], x["confidence"] > 50) for x in body["detectedLanguage"]] == [
        ("en", True),
        ("fr", True),
        *[("fr", False)] * 3,
    ]
    status, body = translate(port, TEXTS["de"], source=source)
    assert status == 400 and "de (detected) to en is not supported" in body["error"]


def test_detection_ignores_markup(port):
    page = f"<script>{TEXTS['en'] * 20}</script><p title='x'>{TEXTS['fr']}</p>"
    _, body = translate(port, page, source="auto", format="html")
    assert body["detectedLanguage"]["language"] == "fr"


def test_source_that_the_detector_lacks_is_never_rejected(tmp_path):
    with run_server(Translator(copy_bundle(tmp_path / "gsw-en", "gsw"))) as port:
        _, body = translate(port, TEXTS["de"], source="auto")
    assert body["detectedLanguage"] == {"language": "gsw", "confidence": 0}


def test_glossary_applies_only_to_its_request(port, translator):
    (expected,) = translator.translate(SOURCES[:1], glossary=GLOSSARY)
    (default,) = translator.translate(SOURCES[:1])
    assert "Zyx" in expected
    with ThreadPoolExecutor(8) as pool:
        glossaries = [GLOSSARY, None, json.dumps(GLOSSARY)] * 8
        responses = pool.map(lambda x: translate(port, SOURCES[0], glossary=x), glossaries)
    assert [x["translatedText"] for _, x in responses] == [expected, default, expected] * 8
    assert (
        "Zyx" in translate(port, SOURCES[0], glossary=GLOSSARY, format="html")[1]["translatedText"]
    )
    _, body = upload_file(port, "a.txt", SOURCES[0].encode(), glossary=json.dumps(GLOSSARY))
    assert download_file(port, body)[1] == expected.encode()


def test_details_have_an_item_for_each_line(port, translator):
    lines = [SOURCES[0], "", SOURCES[1]]
    expected = json.loads(json.dumps([x.to_dict() for x in translator.translate_detailed(lines)]))
    assert expected[0]["alignment"]
    assert translate(port, "\n".join(lines), details=True)[1] == {
        "translatedText": "\n".join(translator.translate(lines)),
        "details": expected,
    }
    assert translate(port, lines, details=True)[1]["details"] == [[x] for x in expected]


def test_html_keeps_tags_and_scripts(port, translator):
    template = '<p class="a">{}</p>\n<script>alert("le chat")</script>'
    _, body = translate(port, template.format(SOURCES[0].replace(" ", "\n")), format="html")
    assert body == {"translatedText": template.format(*translator.translate(SOURCES[:1]))}


@pytest.mark.parametrize("markup", ["&#" + "9" * 5000 + ";", "<!---->" * 2500], ids=["ref", "many"])
def test_unusual_html_is_accepted(port, markup):
    status, body = translate(port, markup, format="html")
    assert status == 200 and body["translatedText"].count("<!---->") == markup.count("<!---->")


@pytest.mark.parametrize("source", ["fr", "auto"])
@pytest.mark.parametrize(
    ("suffix", "template", "encoding"),
    [
        (".html", '<meta charset="windows-1252"><html lang="fr"><p>{}</p>', "cp1252"),
        (".MD", "# {}\n\n    code\n", "utf-8"),
        (".srt", "1\r\n00:00:01,000 --> 00:00:02,000\r\n{}\r\n", "utf-16"),
        (".json", '{{"key": "{}"}}', "utf-8"),
    ],
)
def test_file_is_translated_as_a_document(port, translator, suffix, template, encoding, source):
    content = template.format(TEXTS["fr"]).encode(encoding)
    status, body = upload_file(port, f"../é #1{suffix}", content, source=source)
    assert status == 200, body
    response, actual = download_file(port, body)
    format_name = SUFFIXES[suffix.lower()]
    expected = translate_document(content, format_name, ("fr", "en"), translator.translate_units)
    assert content != actual == expected
    disposition = f"attachment; filename*=UTF-8''%C3%A9%20%231.en{suffix}"
    assert response.headers["Content-Disposition"] == disposition


@pytest.mark.parametrize(
    ("name", "content", "status", "message"),
    [
        ("a.pdf", b"%PDF", 400, ".docx"),
        ("a.json", b'{\n"key": }', 400, "a.json, line 2"),
        ("a.txt", b"\xe9t\xe9", 400, "set the encoding field"),
        ("a.docx", b"not a zip file", 400, "a.docx"),
        ("a.txt", TEXTS["en"].encode(), 400, "already in en"),
        ("a.txt", TEXTS["de"].encode(), 400, "de (detected)"),
        pytest.param("a.txt", b"a" * 100_001, 413, "100,000 bytes", id="large"),
    ],
)
def test_invalid_file_gets_json_error(port, name, content, status, message):
    actual_status, body = upload_file(port, name, content, source="auto")
    assert actual_status == status and message in body["error"]


@pytest.mark.parametrize(
    ("limit", "value", "expected"),
    [
        ("MAX_STORED_FILES", 2, [404, 200, 200]),
        ("MAX_STORED_BYTES", 25, [404, 200, 200]),
        ("TTL_SECONDS", 0, [404, 404, 404]),
    ],
)
def test_downloads_expire_oldest_first(port, monkeypatch, limit, value, expected):
    monkeypatch.setattr(downloads, limit, value)
    bodies = [upload_file(port, "a.txt", b"\n" * 10)[1] for _ in expected]
    assert [download_file(port, body)[0].status for body in bodies] == expected


@pytest.mark.parametrize(
    ("body", "content_type", "status", "message"),
    [
        (json.dumps(PAIR), JSON, 400, "field `q`"),
        (json.dumps(PAIR | {"q": [1]}), JSON, 400, "q[0]"),
        (json.dumps(PAIR | {"q": "a", "format": "pdf"}), JSON, 400, "format"),
        (json.dumps(PAIR | {"q": "a", "format": "html", "details": 1}), JSON, 400, "format=text"),
        (json.dumps(PAIR | {"q": "a", "glossary": "terms.tsv"}), JSON, 400, "JSON object"),
        (json.dumps(PAIR | {"q": "a", "glossary": '"terms.tsv"'}), JSON, 400, "glossary"),
        (json.dumps(PAIR | {"q": "a", "glossary": {"a": ""}}), JSON, 400, "glossary"),
        (json.dumps(PAIR | {"q": "a", "glossary": {"a" * 201: "b"}}), JSON, 400, "200"),
        (json.dumps(PAIR | {"q": "a", "model": "other"}), JSON, 400, "model must be bundle"),
        (json.dumps(PAIR | {"q": "\ud800"}), JSON, 400, "invalid request"),
        ('{"q": ', JSON, 400, "truncated"),
        ("[]", JSON, 400, "object"),
        ("q=a&source=fr&target=de", FORM, 400, "fr to de is not supported"),
        ("q=%E9&source=fr&target=en", FORM, 400, "UTF-8"),
        ("a", "multipart/form-data", 400, "boundary"),
        (encode_multipart([("q", "@")]).replace(b"@", b"\xe9"), MULTIPART, 400, "UTF-8"),
        (encode_multipart([("q", ("a.txt", b"a")), *PAIR.items()]), MULTIPART, 400, "$.q"),
        ("a", "text/plain", 400, "Content-Type"),
        pytest.param("a" * 5_000_000, FORM, 413, "20,000 bytes", id="large"),
        pytest.param([b"a" * 15_000] * 2, FORM, 413, "20,000 bytes", id="large-chunked"),
        (None, JSON, 405, "Method Not Allowed"),
    ],
)
def test_invalid_request_gets_json_error(port, body, content_type, status, message):
    response, body = send_request(port, "/translate", body, content_type)
    assert response.status == status and message in body["error"]


def test_health_settings_and_self_contained_openapi_page(port):
    assert send_request(port, "/health")[1] == {"status": "ok"}
    settings = send_request(port, "/frontend/settings")[1]
    assert settings["language"]["source"] == {"code": "fr", "name": "French"}
    assert settings["supportedFilesFormat"] == list(SUFFIXES) and not settings["keyRequired"]
    response, page = send_request(port, "/docs")
    assert "default-src 'self'" in response.headers["Content-Security-Policy"]
    assets = re.findall(r'(?:src|href)="(?!data:)(.*?)"', page.decode())
    assert [send_request(port, f"/{asset}")[0].status for asset in assets] == [200, 200]
    schema = send_request(port, "/spec")[1]
    assert schema == send_request(port, "/openapi.json")[1]
    references = set(re.findall(r"#/components/schemas/(\w+)", json.dumps(schema)))
    assert references == set(schema["components"]["schemas"]) >= {"TranslateRequest", "Error"}
    for path, operations in schema["paths"].items():
        is_post = "post" in operations
        assert send_request(port, path, "{}" if is_post else None)[0].status == (200, 400)[is_post]


def test_models_are_selected_by_name_and_language_and_give_alternatives(tmp_path):
    translators = {
        "general": Translator("europarl-fr-en", beam=3),
        "adapted": Translator(BUNDLE, beam=3),
        "spanish": Translator(copy_bundle(tmp_path / "es-en", "es"), beam=3),
    }
    with run_server(*translators.items()) as port:
        assert [x["name"] for x in send_request(port, "/models")[1]] == list(translators)
        for name, fields in [
            ("general", {}),
            ("adapted", {"model": "adapted"}),
            ("adapted", {"model": "adapted", "source": "auto"}),
            ("spanish", {"source": "es"}),
        ]:
            (nbest_list,) = translators[name].nbest(SOURCES[:1], 2)
            expected = list(dict.fromkeys(x.text for x in nbest_list))
            _, body = translate(port, SOURCES[0], alternatives=1, **fields)
            assert [body["translatedText"], *body["alternatives"]] == expected

        _, body = translate(port, [TEXTS["es"], TEXTS["fr"]], source="auto")
        assert body["translatedText"] == [
            *translators["spanish"].translate([TEXTS["es"]]),
            *translators["general"].translate([TEXTS["fr"]]),
        ]
        _, body = translate(port, ["123", TEXTS["es"]], source="auto")
        assert [x["language"] for x in body["detectedLanguage"]] == ["es", "es"]
        assert "source must be fr or es" in translate(port, "123", source="auto")[1]["error"]
        assert "spanish translates es to en" in translate(port, "a", model="spanish")[1]["error"]
