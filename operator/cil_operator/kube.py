"""The few API calls that the operator makes, on plain dictionaries."""

import json
from collections.abc import Container
from http import HTTPStatus
from urllib.parse import quote, urlencode

import kubernetes

from cil_operator.owner import ApiKind, Manifest

# Threads can't be cancelled, so no call may wait for good.
_TIMEOUT_SECONDS = 20


class ApiError(Exception):
    """The API server's refusal."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class NotServed(Exception):
    """The kind has no CRD."""


class Kube:
    """A thread-safe client."""

    def __init__(self, connections: int) -> None:
        configuration = kubernetes.client.Configuration()
        try:
            kubernetes.config.load_incluster_config(configuration)
        except kubernetes.config.ConfigException:
            kubernetes.config.load_kube_config(client_configuration=configuration)
        configuration.connection_pool_maxsize = connections
        self._client = kubernetes.client.ApiClient(configuration)
        self._client.user_agent = "cil-operator"

    def get(self, kind: ApiKind, namespace: str | None, name: str) -> Manifest | None:
        return (
            self._call("GET", _path(kind, namespace, name), unless=[HTTPStatus.NOT_FOUND]) or None
        )

    def select(self, kind: ApiKind, namespace: str | None, **selectors: str) -> list[Manifest]:
        return list(self._call("GET", f"{_path(kind, namespace)}?{urlencode(selectors)}")["items"])

    def create(self, kind: ApiKind, body: Manifest) -> Manifest:
        # Strict, so that a misspelt pod setting is named and not dropped.
        path = _path(kind, body["metadata"]["namespace"])
        return self._call("POST", f"{path}?fieldValidation=Strict", body)

    def replace(self, kind: ApiKind, body: Manifest, *subresource: str) -> None:
        """Fails with a conflict if the object has changed since `body` was read."""
        metadata = body["metadata"]
        self._call("PUT", _path(kind, metadata["namespace"], metadata["name"], *subresource), body)

    def patch(self, kind: ApiKind, namespace: str, name: str, changes: Manifest) -> None:
        self._call("PATCH", _path(kind, namespace, name), changes)

    def delete(
        self, kind: ApiKind, namespace: str, name: str, uid: str, *, dependents_first: bool = False
    ) -> None:
        """Deletes that very object, never another that has taken its name."""
        policy = "Foreground" if dependents_first else "Background"
        options = {"propagationPolicy": policy, "preconditions": {"uid": uid}}
        gone = [HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT]
        self._call("DELETE", _path(kind, namespace, name), options, unless=gone)

    def _call(
        self, method: str, path: str, body: Manifest | None = None, unless: Container[int] = ()
    ) -> Manifest:
        """A refusal is raised, `unless` it has one of those statuses: then the answer is empty."""
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Accept": "application/json", "Content-Type": content_type}
        _, url, headers, _, _ = self._client.param_serialize(
            method, path, header_params=headers, auth_settings=["BearerToken"]
        )
        reply = self._client.call_api(method, url, headers, body, _request_timeout=_TIMEOUT_SECONDS)
        text = reply.read()
        is_json = reply.headers.get("Content-Type", "").startswith("application/json")
        answer: Manifest = json.loads(text) if is_json else {}
        if reply.status < HTTPStatus.BAD_REQUEST:
            return answer
        # A missing object is named in the details. A missing kind has none.
        if reply.status == HTTPStatus.NOT_FOUND and not answer.get("details"):
            raise NotServed(path)
        if reply.status in unless:
            return {}
        raise ApiError(reply.status, answer.get("message") or reply.reason)


def _path(kind: ApiKind, namespace: str | None, *names: str) -> str:
    root = "/api/v1" if kind.api_version == "v1" else f"/apis/{kind.api_version}"
    scope = ["namespaces", namespace] if namespace else []
    return "/".join([root, *(quote(part, safe="") for part in (*scope, kind.plural, *names))])
