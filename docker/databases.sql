-- A user and a database each for Airflow, MLflow and dpa. It runs at every start.
\set ON_ERROR_STOP on
\getenv airflow AIRFLOW_DB_PASSWORD
\getenv dpa DPA_DB_PASSWORD
\getenv mlflow MLFLOW_DB_PASSWORD

-- A statement that fails would be logged with its passwords.
SET log_min_error_statement = panic;

CREATE TEMPORARY TABLE wanted (name, password) AS
VALUES ('airflow', :'airflow'), ('dpa', :'dpa'), ('mlflow', :'mlflow');

SELECT format('CREATE USER %I', name) FROM wanted WHERE name NOT IN (SELECT rolname FROM pg_roles) \gexec
SELECT format('ALTER USER %I PASSWORD %L', name, password) FROM wanted \gexec
SELECT format('CREATE DATABASE %I OWNER %I', name, name) FROM wanted
WHERE name NOT IN (SELECT datname FROM pg_database) \gexec
