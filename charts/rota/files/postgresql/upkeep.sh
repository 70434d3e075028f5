# Runs beside PostgreSQL. It keeps the operator's role and the server's certificate in step with their Secrets.
set -u
trap 'exit 0' TERM INT

sql() { psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 --username rota --dbname rota "$@"; }

applied=
while :; do
  # Over TCP, because the server that initialises a new volume listens only on the socket.
  if pg_isready --quiet --host 127.0.0.1 --username rota; then
    given=$(cat /etc/rota-tls/tls.crt /etc/rota-login/password | sha256sum)
    changed=$([ "$given" = "$applied" ] && echo false || echo true)
    if sql --set changed="$changed" --file /etc/rota/upkeep.sql >/dev/null; then
      applied=$given
      touch /tmp/ready
    fi
  fi
  sleep "$([ "$applied" ] && echo 10 || echo 1)" &
  wait $!
done
