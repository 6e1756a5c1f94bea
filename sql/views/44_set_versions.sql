/*
One row per version of the dev set and of the test set. Any change to a set's examples, texts or labels makes
a new version.

- split, version, created_at, examples: The split, the version's number, when it began, and its size.
- origin: `delivered`, `verified`, `mixed` for both, or `unverified` if it was held out of `train`.
*/
-- A dev or test set gets a new version whenever its examples, texts or labels differ from all earlier ones.
SELECT ds.name AS dataset, ms.split, ms.version, ms.origin, ms.examples, ms.created_at
FROM measured_sets ms
JOIN datasets ds ON ds.id = ms.dataset_id
