"""Node repair and Argo CD self-heal under one budget and one circuit breaker."""

__version__ = "0.2.0"
