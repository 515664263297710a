#!/bin/bash
# A throwaway Odoo 19 Community on its own PostgreSQL, on loopback. Run as root on Debian 12.
#   erp.sh init | reset | shell | stop      D=folder PG=port WEB=port
# The buyer's API key is left in $D/key. `shell` runs the Python on its input inside Odoo.
set -euo pipefail
HERE=$(dirname "$(readlink -f "$0")")
D=${D:?name a folder in D} PG=${PG:-22432} WEB=${WEB:-22800}
B=$(printf '%s\n' /usr/lib/postgresql/*/bin | tail -1)
export PYTHONPATH=$D/root/usr/lib/python3/dist-packages
ODOO=("$D/venv/bin/python" -m odoo)
sql() { psql -q -h 127.0.0.1 -p "$PG" -U postgres "$@"; }
pg() { (cd / && runuser -u postgres -- "$B/$1" -D "$D/pg" "${@:2}" >/dev/null); }
shell() { "${ODOO[@]}" shell -c "$D/odoo.conf" --no-http --log-level=warn; }

# Debian has this package only in sid. Lists of its own leave the system's apt alone.
unpack() {
  mkdir -p "$D/apt/lists/partial" "$D/apt/none"
  local mirror; mirror=$(awk '/^URIs:/ {print $2; exit}' /etc/apt/sources.list.d/debian.sources)
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" >"$D/apt/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$D/apt/sources.list" -o "Dir::Etc::SourceParts=$D/apt/none"
    -o "Dir::State::Lists=$D/apt/lists" -o "Dir::Cache=$D/apt")
  "${apt[@]}" update
  (cd "$D" && "${apt[@]}" download odoo-19) || {
    echo "Debian's sid no longer has the package odoo-19. Name the one that it has now in tests/odoo/erp.sh," \
      "and check templates/odoo against that version." >&2
    exit 1
  }
  dpkg-deb -x "$D"/odoo-19_*.deb "$D/root" && rm "$D"/odoo-19_*.deb
  python3 -m venv "$D/venv"
  "$D/venv/bin/pip" install -q --disable-pip-version-check --prefer-binary -r "$HERE/requirements.txt"
}
erp_up() {
  nohup "${ODOO[@]}" -c "$D/odoo.conf" >>"$D/odoo.log" 2>&1 </dev/null &
  echo $! >"$D/odoo.pid"
  for _ in $(seq 300); do
    curl -sf -o /dev/null "http://127.0.0.1:$WEB/web/version" && return
    sleep 0.2
  done
  echo "Odoo did not start: see $D/odoo.log" >&2; return 1
}
erp_down() {
  [ -f "$D/odoo.pid" ] || return 0
  local pid; pid=$(cat "$D/odoo.pid"); rm "$D/odoo.pid"
  kill -9 "$pid" 2>/dev/null || return 0
  while curl -s -o /dev/null "http://127.0.0.1:$WEB/web/version"; do sleep 0.1; done
}
case $1 in
init)
  unpack
  install -d -o postgres "$D/pg"
  pg initdb -A trust -E UTF8 --no-locale
  pg pg_ctl -l "$D/pg/log" -w start -o "-p $PG -k $D/pg -c listen_addresses=127.0.0.1 -c fsync=off -c jit=off"
  sql -c 'create role odoo login createdb' -c 'create role reader login'
  # No job runs, and nothing listens where its mail and its call home would go.
  printf '%s\n' '[options]' 'db_host = 127.0.0.1' "db_port = $PG" 'db_user = odoo' 'db_name = erp' "data_dir = $D/data" \
    'http_interface = 127.0.0.1' "http_port = $WEB" 'max_cron_threads = 0' 'list_db = False' 'smtp_server = 127.0.0.1' \
    "smtp_port = $((WEB + 1))" "publisher_warranty_url = http://127.0.0.1:$((WEB + 1))/" >"$D/odoo.conf"
  "${ODOO[@]}" -c "$D/odoo.conf" -i web,rpc,purchase_stock,stock_account,mrp,purchase_mrp --skip-auto-install --with-demo \
    --no-http --stop-after-init >"$D/init.log" 2>&1
  KEY_FILE=$D/key shell <"$HERE/seed.py"
  sql -d erp -c "grant select on $(ls "$HERE/../../templates/odoo/api" | sed 's/.yaml//' | paste -sd,) to reader"
  sql -c 'create database erp_seeded template erp owner odoo' ;;
reset) erp_down
  sql -c 'drop database erp with (force)' -c 'create database erp template erp_seeded owner odoo'; erp_up ;;
shell) shell ;;
stop) erp_down; pg pg_ctl -m fast -w stop ;;
*) echo "unknown: $1" >&2; exit 2 ;;
esac
