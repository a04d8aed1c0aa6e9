"""The few API calls that the operator makes, on plain dictionaries."""

import json
from http import HTTPStatus
from typing import Any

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
        try:
            return self._call("GET", kind, namespace, name)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def select(self, kind: ApiKind, namespace: str, **selectors: str) -> list[Manifest]:
        return list(self._call("GET", kind, namespace, query=selectors)["items"])

    def create(self, kind: ApiKind, body: Manifest) -> Manifest:
        # Strict, so that a misspelt pod setting is named and not dropped.
        query = {"fieldValidation": "Strict"}
        return self._call("POST", kind, body["metadata"]["namespace"], body=body, query=query)

    def replace(self, kind: ApiKind, body: Manifest, subresource: str | None = None) -> None:
        """Fails with a conflict if the object has changed since `body` was read."""
        metadata = body["metadata"]
        self._call("PUT", kind, metadata["namespace"], metadata["name"], subresource, body=body)

    def patch(self, kind: ApiKind, namespace: str, name: str, changes: Manifest) -> None:
        self._call("PATCH", kind, namespace, name, body=changes)

    def delete(
        self, kind: ApiKind, namespace: str, name: str, uid: str, *, dependents_first: bool
    ) -> None:
        """Deletes that very object, never another that has taken its name."""
        policy = "Foreground" if dependents_first else "Background"
        options = {"propagationPolicy": policy, "preconditions": {"uid": uid}}
        try:
            self._call("DELETE", kind, namespace, name, body=options)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    def _call(
        self,
        method: str,
        kind: ApiKind,
        namespace: str | None,
        name: str | None = None,
        subresource: str | None = None,
        *,
        body: Manifest | None = None,
        query: dict[str, str] | None = None,
    ) -> Manifest:
        segments = [
            "/api" if kind.api_version == "v1" else "/apis",
            kind.api_version,
            namespace and "namespaces/{namespace}",
            kind.plural,
            name and "{name}",
            subresource,
        ]
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        _, url, headers, _, _ = self._client.param_serialize(
            method,
            "/".join(filter(None, segments)),
            path_params={"namespace": namespace or "", "name": name or ""},
            query_params=list((query or {}).items()),
            header_params={"Accept": "application/json", "Content-Type": content_type},
            auth_settings=["BearerToken"],
        )
        response = self._client.call_api(
            method, url, headers, body, _request_timeout=_TIMEOUT_SECONDS
        )
        text = response.read()
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        answer: dict[str, Any] = json.loads(text) if is_json else {}
        if response.status < HTTPStatus.BAD_REQUEST:
            return answer
        # A missing object is named in the details. A missing kind has none.
        if response.status == HTTPStatus.NOT_FOUND and not answer.get("details"):
            raise NotServed(kind.kind)
        raise ApiError(response.status, answer.get("message") or response.reason)
