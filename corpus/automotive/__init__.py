"""Our own cases for the ten automotive domains. Every car, dealer and person is invented."""
