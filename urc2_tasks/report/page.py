"""A run's report: one HTML file that needs no network and runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from urc2_tasks.ledger import runs, views
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Ledger
from urc2_tasks.ledger.results import labellings
from urc2_tasks.ledger.results.certificates import of_run
from urc2_tasks.report import (
    calibration_figures,
    certificates,
    issues,
    label_figures,
    labelling,
    tables,
    uncertainty_figures,
    words,
)
from urc2_tasks.report.advice import page_for
from urc2_tasks.report.checks import Checks
from urc2_tasks.report.drawing import images
from urc2_tasks.report.facts import Facts
from urc2_tasks.report.headline import Headline

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
FINDINGS_SHOWN = 30
FIGURES = (
    *(label_figures.flows, label_figures.votes_per_example, label_figures.two_sides),
    *(
        label_figures.confusions,
        label_figures.reviewers,
        label_figures.ternary,
        label_figures.confusion_matrix,
    ),
    *(calibration_figures.reliability, calibration_figures.risk_coverage),
    *(uncertainty_figures.plane, uncertainty_figures.rounds, uncertainty_figures.resolved),
)
_templates = Environment(
    loader=PackageLoader("urc2_tasks.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["page_for"] = page_for


def render(ledger: Ledger, dataset: Dataset, run_id: int, *, at_the_desk: bool = False) -> str:
    """At the desk it has the navigation, and its figures lead to the explorer."""
    dataset = dataset.at_run(run_id)
    common = {"words": words, "tables": tables, "certificates": certificates, "policy": POLICY}
    common["pages"] = words.PAGES if at_the_desk else ()
    with ledger.read() as connection:
        labelled = run_id in labellings.run_ids(connection, dataset)
        certificate = of_run(connection, dataset, run_id)
        if certificate and (run := runs.get(connection, run_id)).kind == "certify":
            checks = Checks.read(connection, dataset, run_id)
            undone = views.view(connection, "certificates", run_id=run_id, scope="all")["undone"].any()
            page = _templates.get_template("certificate.html")
            return page.render(run=run, certificate=certificate, checks=checks, undone=undone, **common)
    if labelled:
        contents = labelling.contents(ledger, dataset, run_id)
        return _templates.get_template("labelling.html").render(common | contents)
    facts = Facts.read(ledger, dataset, run_id)
    figures = images(FIGURES, facts)
    return _templates.get_template("report.html").render(
        facts=facts,
        headline=Headline(facts),
        figures=figures,
        issues=issues,
        at_the_desk=at_the_desk,
        **common,
    )


def render_audit(found: issues.AuditReport) -> str:
    page = _templates.get_template("audit.html")
    return page.render(it=found, issues=issues, words=words, policy=POLICY, shown=FINDINGS_SHOWN)
