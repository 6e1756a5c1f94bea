"""Addresses and numbers that identify a person. Names and street addresses are not looked for."""

import re
from collections.abc import Callable
from ipaddress import ip_address

import numpy as np
import pandas as pd

from urc2_tasks.audit.findings import Audit, Detector, of_texts
from urc2_tasks.methods.arrays import Mask


def _digits(text: str) -> list[int]:
    return [int(one) for one in text if one.isdigit()]


def _is_card(text: str) -> bool:
    """By Luhn's check digit."""
    digits = _digits(text)[::-1]
    return (sum(digits[::2]) + sum(sum(divmod(2 * one, 10)) for one in digits[1::2])) % 10 == 0


def _is_iban(text: str) -> bool:
    """By ISO 7064's remainder. Words in capitals may follow it."""
    text = text.replace(" ", "")
    turned = (text[4:end] + text[:4] for end in range(15, len(text) + 1))
    return any(int("".join(str(int(sign, 36)) for sign in one)) % 97 == 1 for one in turned)


def _is_public_address(text: str) -> bool:
    try:
        return ip_address(text).is_global
    except ValueError:
        return False


KINDS: list[tuple[str, float, str, Callable[[str], bool]]] = [
    ("an e-mail address", 0.95, r"\b[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,4}\.[A-Za-z]{2,24}\b", bool),
    ("a bank account", 0.95, r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]){11,30}\b", _is_iban),
    (
        "a card number",
        0.9,
        r"\b[2-6]\d{3}(?:[ -]?\d{4}[ -]?\d{4}[ -]?\d{4}|[ -]?\d{6}[ -]?\d{5})\b",
        _is_card,
    ),
    ("a social security number", 0.8, r"\b[0-8]\d\d-\d\d-\d{4}\b", bool),
    (
        "a phone number",
        0.7,
        r"\+\d[\d ().-]{7,18}\d\b|(?:\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}\b"
        r"|\b0[1-9]\d{0,3}[ /-]\d[\d ]{5,9}\d\b",
        lambda text: 9 <= len(_digits(text)) <= 15,
    ),
    ("an IP address", 0.5, r"\b\d{1,3}(?:\.\d{1,3}){3}\b", _is_public_address),
]


class PersonalData(Detector):
    issue = "personal_data"

    def find(self, audit: Audit, free: Mask) -> pd.DataFrame:
        texts = audit.corpus.whole_texts
        scores, details = np.zeros(len(texts)), np.full(len(texts), "", dtype=object)
        texts = texts[texts.str.contains(r"[@\d]")]
        texts = texts[texts.str.contains("|".join(kind[2] for kind in KINDS))]
        for row, text in zip(texts.index.to_numpy(), texts.tolist(), strict=True):
            for name, score, pattern, is_valid in KINDS:
                if any(map(is_valid, re.findall(pattern, text, re.ASCII))):
                    scores[row] = max(scores[row], score)
                    details[row] += ", " * bool(details[row]) + name
                text = re.sub(pattern, " ", text, flags=re.ASCII)  # A part of it is no other kind.
        return of_texts(audit.corpus, scores, details)
