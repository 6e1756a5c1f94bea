"""A team installs URC² under Airflow's constraints file, so every range must admit what that pins."""

import tomllib
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

# Those of Airflow 3.3.1, on Python 3.12, for the packages that URC² names.
PINS = """
alembic==1.19.0 apache-airflow-providers-cncf-kubernetes==10.21.0 apache-airflow-providers-docker==4.5.9
apache-airflow-providers-fab==3.8.0 apache-airflow-providers-standard==1.17.0 fastapi==0.136.3
filelock==3.32.2 fsspec==2026.7.0 httpx==0.28.1 huggingface-hub==1.27.0 jinja2==3.1.6
markdown-it-py==4.2.0 numpy==2.5.1 openai==2.53.0 openpyxl==3.1.5 pandas==3.0.5 psutil==7.2.2
psycopg2-binary==2.9.12 pyarrow==25.0.0 pydantic==2.13.4 rich==14.3.4 s3fs==2026.7.0 scikit-learn==1.9.0
scipy==1.18.0 sqlalchemy==2.0.51 typer==0.27.1 uvicorn==0.52.1
"""
NEWEST_THAT_FITS = "transformers==5.17.0"


def test_every_range_admits_what_airflow_pins():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    named = [
        *project["dependencies"],
        *(one for its in project["optional-dependencies"].values() for one in its),
    ]
    ranges, pins = (
        list(map(Requirement, named)),
        dict(pin.split("==") for pin in [*PINS.split(), NEWEST_THAT_FITS]),
    )
    assert pins.keys() <= {one.name for one in ranges}
    assert [str(one) for one in ranges if one.name in pins and pins[one.name] not in one.specifier] == []


def test_every_pinned_package_installs_on_debian_12s_python():
    pins = (Path(__file__).parents[2] / "constraints.txt").read_text().splitlines()
    pinned = {canonicalize_name(Requirement(pin).name) for pin in pins if pin and not pin.startswith("#")}
    ranges = {
        one.name: SpecifierSet(one.metadata.get("Requires-Python", ""))
        for one in distributions()
        if canonicalize_name(one.name) in pinned
    }
    assert len(ranges) > 100
    assert [name for name, pythons in ranges.items() if "3.11.2" not in pythons] == []
