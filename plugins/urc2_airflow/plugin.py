"""What Airflow loads through the `airflow.plugins` entry point."""

import asyncio
from functools import cached_property
from typing import TYPE_CHECKING

from airflow.plugins_manager import AirflowPlugin

from urc2_airflow import listener
from urc2_airflow.links import API_SERVER, DESK, PREFIX

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send


class LazyDesk:
    """Every Airflow process loads the plugins, but only the API server needs the desk's imports."""

    @cached_property
    def _app(self) -> "ASGIApp":
        from urc2_airflow import desk

        return desk.create()

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        # The imports take seconds, for which Airflow's other requests must not wait.
        app = vars(self).get("_app") or await asyncio.to_thread(lambda: self._app)
        await app({**scope, API_SERVER: scope["app"]}, receive, send)


class Urc2Plugin(AirflowPlugin):
    name = "urc2"
    listeners = [listener]  # noqa: RUF012
    fastapi_apps = [{"app": LazyDesk(), "url_prefix": PREFIX, "name": "URC² review desk"}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            "name": "Review",
            "href": f"{DESK}/",
            "url_route": "review",
            "destination": "nav",
            "nav_top_level": True,
            "icon": f"{DESK}/static/icon.svg",
        }
    ]
