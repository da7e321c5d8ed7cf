"""Every DAG, for a DAG file of one line: `from dpa_dags.for_airflow import *`.

Airflow parses only files that hold the words "airflow" and "dag", hence this module's name.
"""

from dpa_dags.dpa_bids import dag as dpa_bids
from dpa_dags.dpa_click import dag as dpa_click
from dpa_dags.dpa_conversion import dag as dpa_conversion
from dpa_dags.dpa_feeds import dag as dpa_feeds
from dpa_dags.dpa_health import dag as dpa_health
from dpa_dags.dpa_lookalike import dag as dpa_lookalike
from dpa_dags.dpa_maintenance import dag as dpa_maintenance
from dpa_dags.dpa_recommendations import dag as dpa_recommendations
from dpa_dags.dpa_reports import dag as dpa_reports
from dpa_dags.dpa_translation import dag as dpa_translation

__all__ = [
    "dpa_bids",
    "dpa_click",
    "dpa_conversion",
    "dpa_feeds",
    "dpa_health",
    "dpa_lookalike",
    "dpa_maintenance",
    "dpa_recommendations",
    "dpa_reports",
    "dpa_translation",
]
