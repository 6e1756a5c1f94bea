"""The whole product, on its defaults, on labels that vendors, rules and LLMs really made."""
