"""Write samples/: tiny tokenizers, and what the `tokenizers` library makes of texts with each.

Run it by hand, after `pip install tokenizers`. The tests read only its results.
"""

import json
import random
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as split

FOLDER = Path(__file__).resolve().parent / "samples"
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CORPUS = [
    "the cat sat on the mat, and the dog didn't.",
    "The weather's good today! It is bad, bad weather.",
    "good cats and bad dogs  are sitting there   in 2024 and 12345",
    "café naïve Ünïcode οδος 中文 한글 i̇",
]
TEXTS = [
    *CORPUS,
    "",
    " ",
    "  two spaces\tand a tab\r\n\n then  ",
    "I'LL say it's 1234567 o'clock... (really?)",
    "cafe\u0301 and CAFÉ, İ, ΟΔΟΣ, ﬁne, ①, \u1112\u1161\u11ab",
    "a\u0301\u0323 a\u00a0b a\u180eb a\u2028b a\x85b a\u200db a\x00b a\ufffdb",
    "😀 emoji👩\u200d👩\u200d👧 and 中a文",
    # The library treats these by other versions of Unicode than utf8proc and PCRE2 have.
    "a\u061da a\u0890a a\u07fda a\u1c89's a\U00010d40's a\U00011de0a a\u32ffa a\u166da",
    "the " + "a" * 101 + " cat",
    "the [MASK] sat[MASK]on <mask> and  <mask>  cat",
    "<left> a  <left> b <right>  c<right><left>",
    "wordy, swordy wordy_ wordys WORDY <left>most",
    "<|end|>the<|end|><|end|> cat <|end",
]


def train(tokenizer: Tokenizer, trainer: trainers.Trainer) -> Tokenizer:
    tokenizer.train_from_iterator(CORPUS * 3, trainer)
    return tokenizer


def word_piece() -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = norm.BertNormalizer()
    tokenizer.pre_tokenizer = split.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    return train(tokenizer, trainers.WordPieceTrainer(vocab_size=160, special_tokens=special))


def bpe(every_byte: bool = True) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = split.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=340 if every_byte else 110,
        special_tokens=["<|end|>", "<s>"],
        initial_alphabet=split.ByteLevel.alphabet() if every_byte else [],
    )
    return train(tokenizer, trainer)


def with_added_tokens(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, rstrip=True)])
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<left>most", normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("Wordy", single_word=True, normalized=True),
        ]
    )
    return tokenizer


def variants() -> dict[str, Tokenizer]:
    to_bytes = split.ByteLevel(add_prefix_space=False, use_regex=False)
    cased = word_piece()
    cased.normalizer = norm.BertNormalizer(lowercase=False, handle_chinese_chars=False)
    cased.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))

    steps = word_piece()
    steps.normalizer = norm.Sequence(
        [norm.NFKD(), norm.StripAccents(), norm.Lowercase(), norm.Strip(),
         norm.Replace(Regex(r"\s+"), " "), norm.Replace("...", "!"), norm.Prepend("a")]
    )  # fmt: skip
    steps.pre_tokenizer = split.Sequence([split.WhitespaceSplit(), split.Whitespace()])
    steps.decoder = None

    roberta = bpe()
    roberta.normalizer = norm.Sequence([norm.NFKC(), norm.Lowercase()])
    roberta.pre_tokenizer = split.ByteLevel(add_prefix_space=True)
    roberta.post_processor = processors.RobertaProcessing(("<|end|>", 0), ("<s>", 1))

    # Half of the merges are dropped, so that some words can be had only whole.
    settings = json.loads(bpe().to_str())
    settings["model"].update(ignore_merges=True, merges=settings["model"]["merges"][::2])
    llama3 = Tokenizer.from_str(json.dumps(settings))
    llama3.normalizer = norm.NFC()
    llama3.pre_tokenizer = split.Sequence([split.Split(Regex(LLAMA3), "isolated"), to_bytes])
    llama3.post_processor = processors.Sequence(
        [processors.ByteLevel(), processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])]
    )

    digits = bpe(every_byte=False)
    digits.pre_tokenizer = split.Sequence([split.Digits(True), digits.pre_tokenizer])

    splits = bpe(every_byte=False)
    splits.model.unk_token, splits.model.fuse_unk = "<s>", True
    splits.pre_tokenizer = split.Sequence(
        [split.Split(" ", "merged_with_next"), split.Split("t", "merged_with_previous"),
         split.Punctuation("contiguous"), split.Digits(False),
         split.Split(Regex("[^g]+"), "removed", invert=True), to_bytes]
    )  # fmt: skip

    more = {"cased": cased, "steps": steps, "roberta": roberta, "llama3": llama3}
    more |= {"digits": digits, "splits": splits, "added": word_piece()}
    return {"bert": word_piece(), "gpt2": bpe()} | {
        name: with_added_tokens(each) for name, each in more.items()
    }


def expectations(tokenizer: Tokenizer) -> dict[str, object]:
    draw = random.Random(0)
    size = tokenizer.get_vocab_size()
    lists = [[draw.randrange(size) for _ in range(12)] for _ in range(12)]
    lists += [tokenizer.encode(text).ids for text in TEXTS[-4:]]
    result = {
        "size": size,
        "ids": [tokenizer.encode(text).ids for text in TEXTS],
        "bare": tokenizer.encode(TEXTS[0], add_special_tokens=False).ids,
        "decoded": [[ids, tokenizer.decode(ids, False), tokenizer.decode(ids)] for ids in lists],
    }
    tokenizer.enable_truncation(5)
    return result | {"cut_to_5": [tokenizer.encode(text).ids for text in TEXTS]}


def main() -> None:
    expected = {}
    for name, tokenizer in variants().items():
        (FOLDER / f"{name}.json").write_text(tokenizer.to_str() + "\n")
        expected[name] = expectations(tokenizer)
    text = json.dumps({"texts": TEXTS, "tokenizers": expected}, separators=(",", ":"))
    (FOLDER / "expected.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
