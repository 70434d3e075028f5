"""Makes one attempt to deliver a notification to a receiver. The caller stores notifications and retries."""

from .notification import Notification
from .receiver import DeliveryError, Receiver
from .registry import Receivers

__all__ = ["DeliveryError", "Notification", "Receiver", "Receivers"]
