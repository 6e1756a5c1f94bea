import pytest

from urc2_tasks.methods.language import is_english

ENGLISH = ["How do I top up my card?", "Shares of the airline fell on Monday"]
ARABIC, CHINESE = ["كيف يمكنني شحن بطاقتي اليوم من هذا التطبيق"], ["我怎样才能给我的银行卡充值呢请告诉我"]


@pytest.mark.parametrize(
    ("texts", "english"),
    [
        (ENGLISH, True),
        ([], True),
        (ARABIC, False),
        (CHINESE, False),
        (["Das war so nicht gemeint, also was soll ich in dem Fall an der Karte ändern?"], False),
        (ENGLISH + 8 * ARABIC, False),
    ],
)
def test_english_is_told_from_other_languages(texts, english):
    assert is_english(texts) == english
