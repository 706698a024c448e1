"""Blocks and reports, with the triggers that make them append-only."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TABLES = ("blocks", "reports")

NOT_NEXT = """NEW.events < 1 OR NEW.seq <> COALESCE(
    (SELECT seq + events FROM blocks WHERE stream = NEW.stream ORDER BY seq DESC LIMIT 1), 0)"""
NOT_FORGOTTEN = """OLD.stream = 'journal' OR 'forgotten' <> COALESCE(
    (SELECT kind FROM blocks WHERE stream = 'journal' AND about = OLD.stream
     ORDER BY seq DESC LIMIT 1), '')"""
STORED = "EXISTS (SELECT 1 FROM reports WHERE stream = NEW.stream AND sha256 = NEW.sha256)"

# Table, operation, when it is refused, and why. The insert rules also stop SQLite's
# INSERT OR REPLACE, which deletes without firing a delete trigger.
REFUSALS = [
    ("blocks", "INSERT", NOT_NEXT, "a block must take the next seq of its stream"),
    ("reports", "INSERT", STORED, "a report is stored once"),
    *((table, "UPDATE", "1 = 1", "the ledger is append-only") for table in TABLES),
    *((table, "DELETE", NOT_FORGOTTEN, "only a forgotten run can be deleted") for table in TABLES),
]


def upgrade() -> None:
    op.create_table(
        "blocks",
        sa.Column("stream", sa.String(64), primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("events", sa.Integer, nullable=False),
        sa.Column("head", sa.String(64), nullable=False),
        sa.Column("kind", sa.String(32)),
        sa.Column("about", sa.String(64)),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    noted = sa.text("about IS NOT NULL")
    op.create_index(
        "blocks_about", "blocks", ["about", "seq"], sqlite_where=noted, postgresql_where=noted
    )
    op.create_table(
        "reports",
        sa.Column("stream", sa.String(64), primary_key=True),
        sa.Column("sha256", sa.String(64), primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        guard_sqlite()
    else:
        guard_postgresql()


def guard_sqlite() -> None:
    for table, operation, condition, reason in REFUSALS:
        if operation == "INSERT":
            # A new row could also replace an old one by naming its rowid.
            condition += f" OR EXISTS (SELECT 1 FROM {table} WHERE rowid = NEW.rowid)"
        op.execute(
            f"CREATE TRIGGER {table}_{operation.lower()} BEFORE {operation} ON {table} "
            f"WHEN {condition} BEGIN SELECT RAISE(ABORT, '{reason}'); END"
        )


def guard_postgresql() -> None:
    for table in TABLES:
        # ANALYZE would copy samples into the catalogue, where forgetting cannot erase them.
        op.execute(f"ALTER TABLE {table} ALTER COLUMN data SET STATISTICS 0")
    truncations = [(table, "TRUNCATE", "1 = 1", "the ledger is append-only") for table in TABLES]
    for table, operation, condition, reason in REFUSALS + truncations:
        name = f"{table}_{operation.lower()}"
        op.execute(
            f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
            f"SET search_path FROM CURRENT AS $$ BEGIN "
            f"IF {condition} THEN RAISE EXCEPTION '{reason}'; END IF; "
            f"RETURN {'OLD' if operation == 'DELETE' else 'NEW'}; END $$"
        )
        each = "STATEMENT" if operation == "TRUNCATE" else "ROW"
        op.execute(
            f"CREATE TRIGGER {name} BEFORE {operation} ON {table} "
            f"FOR EACH {each} EXECUTE FUNCTION {name}()"
        )
