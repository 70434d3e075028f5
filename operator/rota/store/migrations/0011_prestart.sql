-- The fields are described on the classes in rota.model that the rows are read into.

ALTER TABLE triggers ADD COLUMN prestart_at timestamptz, ADD COLUMN prestart jsonb;
CREATE INDEX triggers_to_prestart ON triggers (prestart_at) WHERE prestart_at IS NOT NULL;
