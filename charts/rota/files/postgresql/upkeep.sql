-- The role rota is the bootstrap superuser, which cannot be demoted. So Rota logs in as rota_operator, which gets the
-- database and whatever rota owns in it. Each statement commits by itself, so none waits with another table locked.
SET lock_timeout = '2s';

SELECT 'CREATE ROLE rota_operator LOGIN' WHERE to_regrole('rota_operator') IS NULL \gexec

\if :changed
  \set password `cat /etc/rota-login/password`
  SET log_min_error_statement = panic;
  SET log_statement = none;
  ALTER ROLE rota_operator PASSWORD :'password';
  SELECT pg_reload_conf();
\endif

SELECT 'ALTER DATABASE rota OWNER TO rota_operator' FROM pg_database
WHERE datname = 'rota' AND datdba = 'rota'::regrole \gexec

SELECT 'ALTER SCHEMA public OWNER TO rota_operator' FROM pg_namespace
WHERE nspname = 'public' AND nspowner = 'rota'::regrole \gexec

-- Indexes, and the sequences of identity columns, follow their tables. The objects of extensions stay as they are.
SELECT format('ALTER %s %s OWNER TO rota_operator', kind, name) FROM (
    SELECT oid, CASE relkind WHEN 'c' THEN 'TYPE' ELSE 'TABLE' END AS kind, oid::regclass::text AS name FROM pg_class
    WHERE relnamespace = 'public'::regnamespace AND relowner = 'rota'::regrole AND relkind IN ('r', 'v', 'S', 'c')
    UNION ALL
    SELECT oid, 'FUNCTION', oid::regprocedure::text FROM pg_proc
    WHERE pronamespace = 'public'::regnamespace AND proowner = 'rota'::regrole
) AS owned
WHERE NOT EXISTS (SELECT FROM pg_depend WHERE objid = owned.oid AND objsubid = 0 AND deptype IN ('i', 'e')
    AND NOT (deptype = 'i' AND kind = 'TYPE')) \gexec
