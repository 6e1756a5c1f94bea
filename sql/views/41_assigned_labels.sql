/*
One row per labelling and example, whether or not the label became the dataset's. Filter on `run_id` or `id`.

- run_id, person, id: The labelling, the person whose seeds it used if only one's, and the example.
- label, confidence, weight, source: [The label that it gave](labelling.md#what-each-example-gets), the
  probability that this is right, its weight, and where it came from.
- fits_no_class: Whether the example lies far from all seeds.
- consistent: Whether the CAI ratio's second opinion agrees with the labeller. Empty if it was not asked about
  the example.
*/
-- The labels that each labelling gave, whether or not they became the dataset's. Filter on run_id or id.
SELECT
    ds.name AS dataset,
    am.run_id,
    vo.name AS person,
    ex.key AS id,
    cl.name AS label,
    am.confidence,
    am.weight,
    am.source,
    am.fits_no_class,
    am.consistent
FROM assignments am
JOIN labellings lb ON lb.run_id = am.run_id
JOIN examples ex ON ex.id = am.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
JOIN classes cl ON cl.id = am.class_id
LEFT JOIN voters vo ON vo.id = lb.voter_id
