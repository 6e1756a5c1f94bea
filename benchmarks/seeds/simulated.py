"""A server that answers from the true labels, with errors. It shows a method's tokens, not an LLM's skill."""

import json
import random
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
from transformers import AutoTokenizer

from urc2_tasks.task import fold

RIGHT, FOLLOWS_HINT = 0.65, 0.8
"""The first is GPT's zero-shot accuracy on Banking77 in the paper's table 2. Errors are at random."""
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
ITEM = re.compile(r'^(\d+\. )?Text: (".*")(?:\sSuggested: (.*))?$', re.MULTILINE)


@contextmanager
def simulated_llm(rows: pd.DataFrame) -> Iterator[list[str]]:
    """Yields the settings that use it."""
    truth = {
        fold(text.replace('"', "'")): name for text, name in zip(rows["text"], rows["label"], strict=True)
    }
    classes, tokenizer = sorted(set(truth.values())), AutoTokenizer.from_pretrained(TOKENIZER)

    def answer(text: str, hint: str) -> str:
        luck = random.Random(text)
        own = truth[fold(text)] if luck.random() < RIGHT else luck.choice(classes)
        return hint if hint and luck.random() < FOLLOWS_HINT else own

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1][
                "content"
            ]
            reply = "\n".join(n + answer(json.loads(text), hint) for n, text, hint in ITEM.findall(prompt))
            used = {"prompt_tokens": prompt, "completion_tokens": reply}
            body = {
                "model": "simulated",
                "choices": [{"message": {"content": reply or "Cat"}, "finish_reason": "stop"}],
                "usage": {name: len(tokenizer.encode(text)) for name, text in used.items()},
            }
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            yield [
                "llm.backend=openai",
                f"llm.base_url={url}",
                "llm.method=samples",
                "llm.max_prompt_tokens=4096",
            ]
        finally:
            server.shutdown()
