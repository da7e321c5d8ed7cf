"""The Ad reports page in Airflow, which finds it through the entry point `airflow.plugins`."""

from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from airflow.plugins_manager import AirflowPlugin
from airflow.sdk import conf

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

_PREFIX = "/dpa"
_ROOT = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")


class ReportsSite:
    """Built at the first request, since every Airflow process loads plugins and only one serves them."""

    @cached_property
    def _site(self) -> "ASGIApp":
        from airflow.api_fastapi.core_api.security import requires_access_dag

        from dpa_dags.connections import read_connections
        from dpa_dags.reports_site import create_site

        return create_site(requires_access_dag("GET", param_dag_id="dpa_reports"), read_connections)

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        await self._site(scope, receive, send)


class ReportsPlugin(AirflowPlugin):
    name = "dpa"
    fastapi_apps = [{"name": "dpa reports", "url_prefix": _PREFIX, "app": ReportsSite()}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {"name": "Ad reports", "url_route": "dpa", "href": f"{_ROOT}{_PREFIX}/", "nav_top_level": True}
    ]
