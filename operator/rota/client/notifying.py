"""Has a test notification sent."""

import secrets

from rota.client.cluster import Cluster
from rota.client.reading import Records
from rota.client.waiting import poll_until
from rota.model.job_records import DeliveryRecord
from rota.model.records import Page, WorkKind
from rota.policy.runs.identity import NOTIFICATION_TEST_ANNOTATION


class NotificationTests:
    def __init__(self, cluster: Cluster, records: Records) -> None:
        self._cluster = cluster
        self._records = records

    async def test_notifications(
        self, job: str, *, kind: WorkKind = "Job", timeout: float | None = 120, namespace: str | None = None
    ) -> list[DeliveryRecord]:
        """Has a test notification sent to all that the Job or flow notifies, and returns what became of each."""
        name, test_id = self._cluster.full_name(job, namespace), secrets.token_hex(8)
        path = f"{self._records.job_path(kind, job, namespace)}/deliveries"

        async def tried() -> list[DeliveryRecord] | None:
            items = (await self._records.read_api.get(Page[DeliveryRecord], path, test=test_id)).items
            deliveries = [item for item in items if item.receiver]
            return deliveries if items and all(item.delivered is not None for item in deliveries) else None

        await self._cluster.merge(
            kind, name, {"metadata": {"annotations": {NOTIFICATION_TEST_ANNOTATION: test_id}}}
        )
        try:
            return await poll_until(tried, timeout=timeout, what="Rota to send the test")
        finally:
            await self._cluster.merge(
                kind, name, {"metadata": {"annotations": {NOTIFICATION_TEST_ANNOTATION: None}}}
            )
