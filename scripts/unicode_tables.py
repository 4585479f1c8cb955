"""Write src/data/tokenizer/unicode_tables.h, by asking `tokenizers` about each character.

That library takes its character classes from several versions of Unicode, from 8 to 17, and so
differs from utf8proc and PCRE2 on recent characters. It needs Python 3.11, whose Unicode 14 is the
oldest that Lamina's libraries have, and `pip install tokenizers unicodedata2`.
"""

import textwrap
import unicodedata
from collections.abc import Callable
from pathlib import Path

import tokenizers
import unicodedata2
from tokenizers import Regex, normalizers, pre_tokenizers

TARGET = Path(__file__).resolve().parent.parent / "src/data/tokenizer/unicode_tables.h"
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]

Test = Callable[[str], bool]


def removed_by(normalizer: normalizers.Normalizer) -> Test:
    return lambda c: normalizer.normalize_str(c) == ""


def isolated_by(splitter: pre_tokenizers.PreTokenizer) -> Test:
    return lambda c: len(splitter.pre_tokenize_str(f"a{c}a")) == 3


def matched_by(pattern: str) -> Test:
    splitter = pre_tokenizers.Split(Regex(pattern), "removed")
    return lambda c: not splitter.pre_tokenize_str(c)


def kept_in_words() -> Test:
    splitter = pre_tokenizers.Whitespace()
    return lambda c: len(splitter.pre_tokenize_str(f"a{c}a")) == 1


def new_in(categories: str, test: Test) -> Test:
    known = tuple(categories.split())
    return lambda c: not unicodedata.category(c).startswith(known) and test(c)


def unknown_to_normalization() -> Test:
    decompose, compose = normalizers.NFKD(), normalizers.NFC()
    unknown = set()
    for c in CHARACTERS:
        if unicodedata2.combining(c) or unicodedata2.decomposition(c):
            probe = f"\u0345{c}\u0334"  # The marks of the highest and the lowest class.
            if decompose.normalize_str(probe) != unicodedata2.normalize("NFKD", probe):
                unknown.add(c)
            parts = unicodedata2.normalize("NFD", c)
            if compose.normalize_str(parts) != unicodedata2.normalize("NFC", parts):
                unknown.update(part for part in parts if part > "\uffff")
    return unknown.__contains__


def array(comment: str, kind: str, name: str, pairs: list[list[int]]) -> str:
    cells = " ".join(f"{{0x{first:X},0x{second:X}}}," for first, second in pairs)
    rows = textwrap.fill(cells, 100, initial_indent="    ", subsequent_indent="    ")
    return f"// {comment}\ninline constexpr {kind} {name}[] = {{\n{rows}\n}};\n"


def ranges(name: str, comment: str, test: Test) -> str:
    pairs: list[list[int]] = []
    for code in map(ord, filter(test, CHARACTERS)):
        if pairs and pairs[-1][1] == code - 1:
            pairs[-1][1] = code
        else:
            pairs.append([code, code])
    return array(comment, "CodeRange", name, pairs)


def new_lower_case() -> str:
    lower = normalizers.Lowercase().normalize_str
    pairs = [[ord(c), ord(lower(c))] for c in CHARACTERS if lower(c) != c.lower()]
    return array("The case pairs since Unicode 14.", "CasePair", "kNewLowerCase", pairs)


def main() -> None:
    assert unicodedata.unidata_version == "14.0.0", "run this with Python 3.11"
    tables = [
        ranges("kControls", "What BertNormalizer's clean_text removes.",
               removed_by(normalizers.BertNormalizer(True, False, False, False))),
        ranges("kAccents", "What its strip_accents removes.",
               removed_by(normalizers.BertNormalizer(False, False, True, False))),
        ranges("kMarks", "What StripAccents removes.", removed_by(normalizers.StripAccents())),
        ranges("kPunctuation", "What BertPreTokenizer and Punctuation split at.",
               isolated_by(pre_tokenizers.Punctuation())),
        ranges("kNewLetters", "What a regex's \\p{L} has gained since Unicode 14.",
               new_in("L", matched_by(r"\p{L}"))),
        ranges("kNewNumbers", "The same for \\p{N}.", new_in("N", matched_by(r"\p{N}"))),
        ranges("kNewDigits", "The same for what Digits splits at.",
               new_in("N", isolated_by(pre_tokenizers.Digits(True)))),
        ranges("kOtherWordCharacters", "What \\w has beside Unicode 14's L, M, Nd, Nl and Pc.",
               new_in("L M Nd Nl Pc", kept_in_words())),
        ranges("kNeverNormalized", "Too recent for NFC and its kin, which leave them alone.",
               unknown_to_normalization()),
        new_lower_case(),
    ]  # fmt: skip
    TARGET.write_text(
        f"// Written by scripts/unicode_tables.py from tokenizers {tokenizers.__version__}.\n"
        '#pragma once\n\n#include "data/tokenizer/characters.h"\n\n'
        "namespace lamina::tokenizing {\n\n// clang-format off\n"
        + "\n".join(tables)
        + "// clang-format on\n\n}  // namespace lamina::tokenizing\n"
    )


if __name__ == "__main__":
    main()
