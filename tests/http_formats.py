"""Checks a server's OpenAPI document and metrics with those formats' own tools. Usage: http_formats.py URL"""

import json
import os
import sys
from urllib.request import ProxyHandler, Request, build_opener

import jsonschema
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families


def fetch(path, body=None):
    request = Request(
        sys.argv[1] + path, body, {"Authorization": f"Bearer {os.environ['SIGNALBOX_TOKEN']}"}
    )
    return build_opener(ProxyHandler({})).open(request).read().decode()


document = json.loads(fetch("/openapi.json"))
validate(document)
for path in ["/v1/status", "/v1/alerts", "/v1/runs", "/v1/calls", "/v1/network", "/v1/audit"]:
    schema = document["paths"][path]["post"]["responses"]["200"]["content"]["application/json"][
        "schema"
    ]
    jsonschema.validate(
        json.loads(fetch(path, b"{}")), schema | {"components": document["components"]}
    )

families = {family.name: family for family in text_string_to_metric_families(fetch("/metrics"))}
alerts = {sample.labels["state"]: sample.value for sample in families["signalbox_alerts"].samples}
assert (alerts["open"], alerts["handled"]) == (2, 1), alerts
assert families["signalbox_http_requests"].type == "counter"
