"""Hash-chained streams, their store, and signed archives. Knows no track."""
