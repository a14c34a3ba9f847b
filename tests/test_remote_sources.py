"""URLs and databases, and their passwords."""

import sqlite3
from base64 import b64encode
from contextlib import closing
from urllib.parse import quote

import fsspec
import pandas as pd
import pytest
import sqlalchemy

from evenodds.errors import InputError, PassingError
from evenodds.ingest.ingested import Ingested
from evenodds.sources import read_table
from evenodds.sources.location import Location
from evenodds.tables.schema import Schema
from tests.samples import applicants
from tests.servers import free_port, web_server
from tests.workspaces import CANDIDATES, cli, command, configure, retrain

PASSWORD = "s3cr@t/p:w%41d"
FLAGS = "--label approved --favorable yes --sensitive sex"


def typed(source, **keywords):
    return Schema.settle(read_table(source, **keywords))[1]


def assert_nowhere(root, printed):
    files = [path for path in root.rglob("*") if path.is_file()]
    assert {"params.yaml", "mlflow.db"} <= {path.name for path in files}
    for secret in (PASSWORD, quote(PASSWORD, safe=""), "s3cr"):
        assert secret not in printed
        assert not [path for path in files if path.suffix != ".py" and secret.encode() in path.read_bytes()]


@pytest.fixture
def site(tmp_path):
    (folder := tmp_path / "site").mkdir()
    applicants(1500).to_csv(folder / "loans.csv.gz", index=False)
    return folder


def test_a_url_gives_the_same_table_as_the_file(site, monkeypatch):
    monkeypatch.setenv("QUERY", "$limit=5000&raw=1")
    with web_server(site) as address:
        for ending in ("", "?$QUERY"):
            pd.testing.assert_frame_equal(typed(f"{address}/loans.csv.gz{ending}"), typed(site / "loans.csv.gz"))


def test_an_object_store_gives_a_folder_or_a_glob():
    for name, age in (("b.csv", 2), ("a.csv", 1), ("_SUCCESS", 3)):
        fsspec.filesystem("memory").pipe(f"/bucket/{name}", f"age,sex\n{age},F\n".encode())
    for source in ("memory://bucket", "memory://bucket/*.csv"):
        assert typed(source)["age"].tolist() == [1, 2]
    with pytest.raises(InputError, match="does not exist"):
        read_table("memory://bucket/c.csv")


@pytest.mark.parametrize(("status", "kind"), [(404, InputError), (403, InputError), (503, PassingError)])
def test_only_a_passing_fault_is_tried_again(site, monkeypatch, status, kind):
    monkeypatch.setenv("TOKEN", PASSWORD)
    with web_server(site, lambda request: status) as address, pytest.raises(kind, match=str(status)) as raised:
        read_table(f"{address}/loans.csv.gz?token=$TOKEN")
    assert "s3cr" not in str(raised.value)


@pytest.mark.parametrize(("source", "query"), [("http://{}/a.csv", None), ("postgresql://me@{}/db", "SELECT 1")])
def test_a_server_that_is_down_is_tried_again(source, query):
    with pytest.raises(PassingError):
        read_table(source.format(f"127.0.0.1:{free_port()}"), query=query)


@pytest.mark.parametrize(
    "source",
    [
        "postgresql://me:s3cr@127.0.0.1/db",
        "postgresql://me:s3cr@t/x@127.0.0.1/db",
        "jdbc:postgresql://127.0.0.1/db?user=me&password=s3cr",
        "https://127.0.0.1/a.csv?X-Amz-Signature=s3cr",
        "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Ds3cr",
        "http://s3cr@127.0.0.1/a.csv",
        "https://s3cr:@127.0.0.1/a.csv",
        "s3://s3cr@bucket/a.csv",
        "simplecache::https://s3cr@127.0.0.1/a.csv",
        "https://127.0.0.1/a.csv?auth=s3cr",
        "https://127.0.0.1/a.csv?a=$A&unheard_of=s3cr&b=$B",
        "https://127.0.0.1/a.csv?s3cr",
        "https://127.0.0.1/a.csv?s3cr==",
        "https://127.0.0.1/a.csv#s3cr",
        "https://127.0.0.1/a.csv;session=s3cr",
        "az://box/a.csv?sas=s3cr",
        "snowflake://me@account/db?passcode=s3cr",
    ],
)
def test_a_password_in_a_url_is_refused_without_being_shown(source):
    with pytest.raises(InputError, match="environment variable") as raised:
        Location(source)
    assert "s3cr" not in str(raised.value)


@pytest.mark.parametrize(
    "source",
    [
        "postgresql://me@host:5432/db?sslmode=$SSL_MODE",
        "https://$TOKEN@host/a.csv?auth=${TOKEN}&$MORE",
        "https://host:8080/@team/R&D/year=2024/a.csv",
        "s3://bucket/year=2024/part-?.csv",
        "abfs://box@account.example/a.csv",
        "why?a=1.csv",
    ],
)
def test_names_and_variables_are_no_secrets(source):
    assert Location(source).source == source


def test_a_variable_that_is_not_set_is_named(monkeypatch):
    monkeypatch.delenv("LOANS_URL", raising=False)
    with pytest.raises(InputError, match="needs the environment variable LOANS_URL"):
        read_table("$LOANS_URL", query="SELECT 1")


def test_a_web_password_reaches_only_the_server(site, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("WEB_PASSWORD", PASSWORD)
    login, root = "Basic " + b64encode(f"me:{PASSWORD}".encode()).decode(), tmp_path / "loans"
    with web_server(site, lambda request: 200 if request.headers["Authorization"] == login else 401) as address:
        source = address.replace("//", "//me:${WEB_PASSWORD}@") + "/loans.csv.gz"
        assert cli(tmp_path, f"init loans --data '{source}' {FLAGS}") == 0
        configure(root, {"train.candidates": CANDIDATES})
        retrain(root)
        assert source in (root / "dvc.lock").read_text()
        monkeypatch.setenv("WEB_PASSWORD", PASSWORD + "!")
        assert cli(root, "stage ingest") == 2
    assert_nowhere(root, "".join(capfd.readouterr()))

    configure(root, {"ingest.source": source.replace("${WEB_PASSWORD}", PASSWORD)})
    assert cli(root, "stage probe") == 2
    configure(root, {"ingest.source": source})
    assert_nowhere(root, "".join(capfd.readouterr()))


def test_sqlite_is_read_and_never_changed(site, tmp_path):
    with closing(sqlite3.connect(tmp_path / "loans.db")) as connection:
        applicants(1500).to_sql("loans", connection, index=False)
    source = {"source": "sqlite:///loans.db", "root": tmp_path}
    for query, message in [("DELETE FROM loans", "readonly"), ("SELECT x FROM loans", "column: x"), (None, "--query")]:
        with pytest.raises(InputError, match=message):
            read_table(**source, query=query)
    pd.testing.assert_frame_equal(typed(**source, query="SELECT * FROM loans"), typed(site / "loans.csv.gz"))
    with pytest.raises(InputError, match="does not exist"):
        read_table("sqlite:///gone.db", query="SELECT 1", root=tmp_path)


@pytest.fixture(scope="module")
def warehouse(postgres_url):
    """The source of a PostgreSQL user who owns the table `applicants`."""
    url = sqlalchemy.make_url(postgres_url)
    engine = sqlalchemy.create_engine(url.set(drivername="postgresql+psycopg"), poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        applicants(1500).to_sql("applicants", connection, index=False)
        plain = connection.execution_options(no_parameters=True)
        plain.exec_driver_sql(f"CREATE ROLE analyst LOGIN PASSWORD '{PASSWORD}'")
        plain.exec_driver_sql("ALTER TABLE applicants OWNER TO analyst")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DB_PASSWORD", PASSWORD)
        yield f"postgresql://analyst:$DB_PASSWORD@{url.host}:{url.port}/{url.database}"


@pytest.mark.teams
def test_postgres_types_are_read_as_their_values(warehouse):
    query = """
        SELECT n AS id, (n / 10.0)::numeric(8, 2) AS amount, n % 2 = 0 AS even, DATE '2024-01-01' + n AS day,
            TIMESTAMPTZ '2024-01-01 02:00+02' AS moment, CASE WHEN n > 25000 THEN n END AS late,
            n * INTERVAL '12 hours' AS tenure, md5(n::text)::uuid AS key, '{"a": 1}'::jsonb AS extra,
            ARRAY[1, 2] AS list, '5% :off' AS offer
        FROM generate_series(1, 30000) AS n;"""
    table = typed(warehouse, query=query)
    assert table.iloc[2].drop("late").to_dict() == {
        "id": 3,
        "amount": 0.3,
        "even": "false",
        "day": pd.Timestamp("2024-01-04"),
        "moment": pd.Timestamp("2024-01-01"),
        "tenure": 1.5,
        "key": "eccbc87e-4b5c-e2fe-2830-8fd9f2a7baf3",
        "extra": "{'a': 1}",
        "list": "[1, 2]",
        "offer": "5% :off",
    }
    assert (len(table), table["late"].count(), table["late"].max()) == (30000, 5000, 30000)


@pytest.mark.teams
def test_postgres_numerics_keep_long_ids_and_may_be_infinite(warehouse):
    query = """
        SELECT CASE WHEN n > 20000 THEN 9223372036854775000 ELSE 0 END + n::numeric AS id,
            CASE WHEN n = 1 THEN 'Infinity' ELSE 1.125 END::numeric AS ratio
        FROM generate_series(1, 20100) AS n"""
    table = Schema.settle(read_table(warehouse, query=query), {"id": "category"})[1]
    assert table["id"].nunique() == 20100
    assert table["ratio"].value_counts().to_dict() == {1.125: 20099}


@pytest.mark.teams
def test_postgres_faults_are_explained_and_nothing_is_written(warehouse, monkeypatch):
    for query, message in [
        ("SELECT * FROM aplicants", '"aplicants" does not exist'),
        ("DELETE FROM applicants RETURNING *", "The query failed"),
        ("SELECT * FROM applicants WHERE false", "no rows"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(warehouse, query=query)
    assert len(read_table(warehouse, query="SELECT * FROM applicants")) == 1500
    monkeypatch.setenv("DB_PASSWORD", PASSWORD + "!")
    with pytest.raises(InputError, match="password authentication failed"):
        read_table(warehouse, query="SELECT 1")


@pytest.mark.teams
def test_a_run_on_postgres_keeps_its_password_and_skips_unchanged_rows(
    warehouse, tmp_path, prefect_api, add_database, capfd, caplog
):
    query, root = "SELECT * FROM applicants ORDER BY random()", tmp_path / "loans"
    assert cli(tmp_path, f"init loans --data '{warehouse}' --query '{query}' {FLAGS}") == 0
    add_database(root)
    configure(root, {"train.candidates": CANDIDATES, "evaluate.tolerance": 0.3})
    assert cli(root, "run") == 0
    assert cli(root, f"predict '{warehouse}' --query '{query}' -o out.csv") == 0
    again = command(root, "dvc repro --verbose")
    printed = "".join([*capfd.readouterr(), caplog.text, again])
    assert "Promoted" in printed and "Traceback" not in printed
    assert "Running stage 'ingest'" in again
    assert "Running stage 'train'" not in again
    assert len(pd.read_csv(root / "out.csv")) == 1500
    assert Ingested(root / "data" / "ingest").summary["rows"] == 1500
    assert_nowhere(root, printed)
