"""Includes point one way, and each library is seen by one layer."""
import re

import pytest

from support import ROOT

LAYERS = ["base", "http", "policy", "net", "codec", "config", "state", "proxy", "receipt", "advice", "server", "cli"]
LIBRARY_LAYERS = {
    r"uv(\.h|/.*)": ["net"],
    r"openssl/(ssl|tls1)\.h": ["net"],
    r"openssl/.*": ["net", "receipt"],
    r"llhttp\.h|nghttp2/.*": ["codec"],
    r"yaml\.h": ["config"],
    r"sqlite3\.h|hiredis/.*": ["receipt"],
    r"jansson\.h": LAYERS[LAYERS.index("config"):],
}
TREES = [ROOT / "src", ROOT / "include" / "curfew"]


def includes(layer):
    """Each (file, opening quote or bracket, header) of a layer."""
    for tree in TREES:
        for path in sorted((tree / layer).rglob("*.[ch]")):
            for opening, header in re.findall(r'^\s*#\s*include\s*([<"])([^>"]+)', path.read_text(), re.MULTILINE):
                yield path, opening, header


def may_include(layer, path, opening, header):
    if header.startswith("curfew/"):
        return header.split("/")[1] in LAYERS[:LAYERS.index(layer) + 1]
    for pattern, layers in LIBRARY_LAYERS.items():
        if re.fullmatch(pattern, header):
            return layer in layers
    # What is left is the C library, or a private header, which only its own layer's sources may see.
    return opening == "<" or (path.parent / header).resolve().is_relative_to(ROOT / "src" / layer)


def test_every_file_is_in_a_layer():
    folders = {path.relative_to(tree).parts[0] for tree in TREES for path in tree.rglob("*.[ch]")}
    assert {"base", "http"} <= folders <= set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_what_it_may(layer):
    assert [f"{path.relative_to(ROOT)}: {header}" for path, opening, header in includes(layer)
            if not may_include(layer, path, opening, header)] == []


@pytest.mark.parametrize("layer, opening, header", [
    ("http", '"', "curfew/net/loop.h"),
    ("proxy", "<", "uv.h"),
    ("codec", "<", "openssl/ssl.h"),
    ("server", '"', "llhttp.h"),
    ("cli", "<", "yaml.h"),
    ("proxy", '"', "../net/tls_internal.h"),
])
def test_a_wrong_include_is_noticed(layer, opening, header):
    assert not may_include(layer, ROOT / "src" / layer / "example.c", opening, header)
