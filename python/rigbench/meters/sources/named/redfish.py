"""A BMC's power reading over Redfish."""

from __future__ import annotations

from urllib.parse import urlsplit

from rigbench.meters.sources.named.base import NamedPowerMeter
from rigbench.meters.sources.named.redfish_client import Client, Document, unreadable
from rigbench.meters.sources.named.redfish_resources import locate, watts_in
from rigbench.model.meters import NamedMeter


class RedfishMeter(NamedPowerMeter):
    source = "Redfish"

    def __init__(self, entry: NamedMeter, place: int) -> None:
        super().__init__(entry, place, urlsplit(entry["url"]).netloc)
        self._client, self._named = Client(entry), entry.get("resource")
        self._resource: str | None = None
        self._chassis: dict[str, Document] = {}  # So that a search that failed is quick to repeat.

    def ask(self) -> float:
        if not self._resource:
            self._resource = locate(self._get, self._named)
            self.label += self._resource
            self._chassis.clear()
        document = self._client.get(self._resource.partition("#")[0])
        if not document or (watts := watts_in(document, self._resource)) is None:
            raise unreadable(f"{self._resource} has no power reading")
        return watts

    def interrupt(self) -> None:
        self._client.interrupt()

    def hang_up(self) -> None:
        self._client.close()

    def _get(self, path: str) -> Document | None:
        document = self._chassis.get(path) or self._client.get(path)
        if document and "ChassisType" in document:
            self._chassis[path] = document
        return document


create = RedfishMeter
