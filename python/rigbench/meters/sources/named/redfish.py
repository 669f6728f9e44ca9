"""A BMC's power reading over Redfish."""

from __future__ import annotations

from urllib.parse import urlsplit

from rigbench.meters.sources.named.base import NamedPowerMeter
from rigbench.meters.sources.named.redfish_client import Client, Document, unreadable
from rigbench.meters.sources.named.redfish_resources import locate, watts_in
from rigbench.model.meters import NamedMeter
from rigbench.model.reason import Reason


class RedfishMeter(NamedPowerMeter):
    source = "Redfish"

    def __init__(self, entry: NamedMeter, place: int) -> None:
        super().__init__(entry, place, urlsplit(entry["url"]).netloc)
        self._client, self._named = Client(entry), entry.get("resource")
        self._resource: str | None = None
        self._is_searching = False
        self._chassis: dict[str, Document] = {}  # So that a search that failed is quick to repeat.

    def ask(self) -> float:
        if not self._resource:
            try:
                self._is_searching = not self._named and not self._failures
                self._resource = locate(self._get, self._named)
            finally:
                self._is_searching = False
            self.label += self._resource
            self._chassis.clear()
        document = self._client.get(self._resource.partition("#")[0])
        if not document or (watts := watts_in(document, self._resource)) is None:
            raise unreadable(f"{self._resource} has no power reading")
        return watts

    def explained(self, reason: Reason) -> Reason:
        if self._is_searching and self._chassis:
            why = "the search of the BMC's chassis takes long; give `resource` in rigbench_meters"
            reason = Reason(reason.code, why)
        return super().explained(reason)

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
