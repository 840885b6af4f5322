"""Making and renewing the certificate of the webhook."""
