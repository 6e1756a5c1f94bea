"""The LLM's answers in the artifact store, one for each request, with the run that is billed for it."""

from collections.abc import Collection

from urc2_tasks.artifacts import MANIFEST, Store
from urc2_tasks.models.questions import Answer, Book
from urc2_tasks.models.spending import Usage


class StoredBook(Book):
    def __init__(self, store: Store, prefix: str, payer: str, unbilled: Collection[str]) -> None:
        """`payer` takes over what the runs in `unbilled` paid for and never recorded."""
        super().__init__()
        self._store, self._prefix, self._payer, self._unbilled = store, prefix, payer, unbilled
        self._stored = set(store.finished_under(prefix))

    def find(self, key: str) -> Answer | None:
        if (name := f"{self._prefix}/{key}") in self._stored:
            self._stored.remove(name)
            if answer := self._load(name):
                super().add(key, answer)
        return super().find(key)

    def add(self, key: str, answer: Answer) -> None:
        # A failure cost nothing, and may pass once the server is set up otherwise.
        if answer.failure is None:
            facts = {"answer": answer.model_dump(mode="json"), "payer": self._payer}
            self._store.make(f"{self._prefix}/{key}", lambda _folder: facts)
        super().add(key, answer)

    def _load(self, name: str) -> Answer | None:
        if (manifest := self._store.find(name)) is None:
            return None
        if manifest.facts["payer"] in self._unbilled:
            manifest.facts["payer"] = self._payer
            self._store.write(f"{name}/{MANIFEST}", manifest.model_dump_json(indent=1))
        answer = Answer.model_validate(manifest.facts["answer"])
        is_ours = manifest.facts["payer"] == self._payer
        return answer if is_ours else answer.model_copy(update={"usage": Usage()})
