"""Publishes a CloudEvent to an AMQP 0-9-1 broker. It counts as delivered once a queue has accepted it."""

import asyncio
import importlib
from collections.abc import Collection
from typing import TYPE_CHECKING

from .definitions import AmqpDefinition
from .notification import CLOUD_EVENT_MEDIA_TYPE, Notification, cloud_event, cloud_event_type
from .receiver import DeliveryError, Receiver

if TYPE_CHECKING:
    from aio_pika.abc import AbstractConnection


class AmqpReceiver(Receiver):
    def __init__(
        self, definition: AmqpDefinition, namespaces: Collection[str], *, has_details: bool = False
    ) -> None:
        super().__init__(namespaces, has_details=has_details)
        self._definition = definition
        self._connection: AbstractConnection | None = None
        self._connecting = asyncio.Lock()

    async def _send(self, notification: Notification) -> None:
        await self._publish(await self._connect(), notification)

    def _after_timeout(self) -> None:
        # The connection may be dead without having noticed, and heartbeats take minutes to detect that.
        connection, self._connection = self._connection, None
        if connection:
            self._start(connection.close())

    async def _connect(self) -> "AbstractConnection":
        async with self._connecting:
            if self._connection is None or not self._connection.connected.is_set():
                # Import on first use to save memory, and in a thread because importing blocks the event loop.
                aio_pika = await asyncio.to_thread(importlib.import_module, "aio_pika")
                self._connection = await aio_pika.connect(self._definition.url)
            return self._connection

    async def _publish(self, connection: "AbstractConnection", notification: Notification) -> None:
        from aio_pika import DeliveryMode, Message, exceptions

        message = Message(
            cloud_event(notification),
            content_type=CLOUD_EVENT_MEDIA_TYPE,
            delivery_mode=DeliveryMode.PERSISTENT,
            message_id=notification.id,
            timestamp=notification.time,
            type=cloud_event_type(notification),
        )
        # Each message gets its own channel, because the broker closes a channel when it refuses a message.
        channel = await connection.channel(publisher_confirms=True, on_return_raises=True)
        try:
            exchange = await channel.get_exchange(self._definition.exchange, ensure=False)
            await exchange.publish(message, self._definition.routing_key, mandatory=True)
        except exceptions.DeliveryError as error:
            await channel.close()
            unroutable = isinstance(error, exceptions.PublishError)
            raise DeliveryError(
                "the broker has no queue for the message; check the routingKey and the bindings"
                if unroutable
                else "the broker rejected the message"
            ) from None
        except exceptions.ChannelNotFoundEntity:
            raise DeliveryError(
                "the broker has no such exchange; create it, or correct the receiver"
            ) from None
        await channel.close()

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()
