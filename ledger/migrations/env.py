"""Alembic's entry point. The caller holds the transaction, and with it the write lock."""

from alembic import context

context.configure(**context.config.attributes, transactional_ddl=True)
context.run_migrations()
