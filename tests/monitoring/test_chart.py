"""The chart's ServiceMonitor, PrometheusRule and dashboard ConfigMaps."""

import json

import pytest

from tests.harness.dashboards import load_dashboards

pytestmark = pytest.mark.helm


@pytest.mark.parametrize("kind", ["ServiceMonitor", "PrometheusRule"])
def test_the_defaults_need_no_prometheus_crd(render, kind):
    assert render(kind) == []


def test_the_service_monitor_finds_the_operator_and_keeps_each_resources_namespace(render):
    settings = {"enabled": True, "labels": {"release": "01443e5"}}
    (monitor,) = render("ServiceMonitor", serviceMonitor=settings)
    (service,) = render("Service")
    (endpoint,) = monitor["spec"]["endpoints"]

    assert (
        monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )
    assert endpoint["port"] in [port["name"] for port in service["spec"]["ports"]]
    assert endpoint["honorLabels"] is True
    assert monitor["metadata"]["labels"]["release"] == "01443e5"


def test_the_alerts_watch_the_job_that_the_service_monitor_makes(render):
    (monitor,) = render("ServiceMonitor", serviceMonitor={"enabled": True})
    (rules,) = render("PrometheusRule", alerts={"enabled": True})
    (relabeling,) = monitor["spec"]["endpoints"][0]["relabelings"]

    for rule in rules["spec"]["groups"][0]["rules"]:
        assert rule["expr"].count("{") == rule["expr"].count(f'{{job="{relabeling["replacement"]}"')


def test_alerts_can_be_tuned_labelled_and_left_out(render):
    settings = {
        "enabled": True,
        "disabled": ["CILFailed"],
        "alertLabels": {"team": "on"},
        "stalledSeconds": 1000000,
    }
    (manifest,) = render("PrometheusRule", alerts=settings)
    rules = {rule["alert"]: rule for rule in manifest["spec"]["groups"][0]["rules"]}

    assert "CILFailed" not in rules
    assert rules["CILStalled"]["expr"].endswith("> 1000000")
    assert rules["CILStalled"]["labels"] == {"severity": "warning", "team": "on"}


def test_every_alert_can_be_disabled_and_a_misspelt_one_is_refused(render):
    (manifest,) = render("PrometheusRule", alerts={"enabled": True})
    names = [rule["alert"] for rule in manifest["spec"]["groups"][0]["rules"]]
    (manifest,) = render("PrometheusRule", alerts={"enabled": True, "disabled": names})
    assert manifest["spec"]["groups"][0]["rules"] == []

    with pytest.raises(ValueError, match="disabled"):
        render("PrometheusRule", alerts={"enabled": True, "disabled": ["CILStaled"]})


def test_each_dashboard_reaches_its_config_map_unchanged(render):
    maps = render("ConfigMap", dashboards={"namespace": "grafana"})
    maps = [each for each in maps if each["metadata"]["labels"].get("grafana_dashboard") == "1"]

    files = {name: json.loads(text) for each in maps for name, text in each["data"].items()}
    assert files == {f"{uid}.json": board for uid, board in load_dashboards().items()}
    assert [each["metadata"]["namespace"] for each in maps] == ["grafana"] * 4
