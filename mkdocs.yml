# Zensical builds the site from this: `make docs`.
site_name: URC²
site_description: Find and fix the wrong labels in a text data set
theme:
  font: false  # Or each page would load from another host.
  features: [content.code.copy, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
markdown_extensions: [tables, pymdownx.superfences, {toc: {permalink: true}}]

nav:
  - Home: index.md
  - tutorial.md
  - concepts.md
  - How to:
      - how-to/judge-a-delivery.md
      - how-to/clean-llm-labels.md
      - how-to/add-an-llm.md
      - how-to/review-by-spreadsheet.md
      - how-to/from-cleanlab.md
      - how-to/from-label-studio.md
      - how-to/deploy-for-a-team.md
  - Data:
      - files.md
      - tasks.md
      - sources.md
      - label-studio.md
      - validation.md
      - editing-datasets.md
  - Curating:
      - audit.md
      - browser.md
      - reviewing.md
      - certificates.md
      - teachers.md
      - llm.md
      - labelling.md
      - history.md
  - Running it:
      - operating.md
      - inbox.md
      - deploying.md
      - maintenance.md
  - Reference:
      - commands.md
      - settings.md
      - python.md
      - sql.md
      - views.md
      - ledger.md
  - Background:
      - method.md
      - votes.md
      - benchmarks.md
      - speed.md
      - architecture.md
