import pytest

from kbf.names import model_key


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("anthropic/claude-sonnet-4.6", "Claude Sonnet 4-6"),
        ("meta-llama/Llama-3.3-70B-Instruct/", "llama_3_3_70b_instruct"),
        ("ＧＰＴ－５．４", " gpt5.4 "),
    ],
)
def test_spellings_of_one_model_agree(first, second):
    assert model_key(first) == model_key(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("gpt-4.1", "gpt-41"),
        ("glm-5", "glm-5.3"),
        ("gpt-4.1", "gpt-4.1-mini"),
        ("kimi-k2", "kimi-k2-0905"),
        ("qwen3.5-27b", "qwen3-527b"),
        ("通义千问", "文心一言"),
    ],
)
def test_versions_stay_apart(first, second):
    assert model_key(first) != model_key(second)
