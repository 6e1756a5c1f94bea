from manual.pages import DOCS, generate

for name, text in generate().items():
    if (DOCS / name).read_text("utf-8") != text:
        (DOCS / name).write_text(text, "utf-8")
        print(f"Rewrote docs/{name}")
