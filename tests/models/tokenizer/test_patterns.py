"""A split pattern means what it means to Oniguruma, which `tokenizers` uses."""

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from models.tokenizer.styles import ids, split

TEXT = "漢字、漢字。かな、カナー x²½y e\u0301t\u0301e a‿b_c Ⅷx ⓐb ①c कि، عربي 12٣ a-b"


@pytest.mark.parametrize(
    "pattern",
    [r"\p{Han}+", r"\P{Katakana}+", r"[\p{Arabic}\p{Lu}]+", r"\p{^Han}+", r"\w+", r"\W+", r"[^\w\s]+", r".\b", r"\B."],
)
def test_a_pattern_cuts_where_tokenizers_cuts(tmp_path, pattern):
    # Trained on the uncut text, so that any cut shows in the ids.
    reference = Tokenizer(models.BPE())
    reference.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    pairs = [TEXT[at : at + length] for length in (1, 2) for at in range(len(TEXT))]
    trainer = trainers.BpeTrainer(vocab_size=2000, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    reference.train_from_iterator(pairs, trainer)
    reference.pre_tokenizer = split(pattern)
    reference.save(str(tmp_path / "tokenizer.json"))
    assert ids(tmp_path, TEXT) == reference.encode(TEXT).ids
