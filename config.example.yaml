# A configuration for `binlogmend serve`. Test yours with `binlogmend check --config FILE`.
# Keys that are commented out show an example or the default; docs/configuration.md has them all.

listen: 0.0.0.0:3307             # where replicas connect
# server_id: 9001                # random by default, so that copies can share this file

primary:
  address: 127.0.0.1:3306
  user: repl                     # GRANT REPLICATION SLAVE, REPLICATION CLIENT, SELECT, TRIGGER ON *.*
  password: 'change me'          # or password_file, or password_env
  # tls:
  #   ca: primary-ca.pem
  #   legacy: true               # for MySQL 5.1, which has only TLS 1.0

accounts:                        # who may replicate from the proxy
  - user: repl
    password: 'change me too'    # or password_file, password_env, or password_hash
    # from: [10.0.0.0/8]
    # ignores: [scratch.*]       # tables that this account's replicas filter out
    # queries: true              # pass this account's other statements to the primary, logged in as this account

# Each proxy needs a folder of its own. A relative path starts beside this file.
# With the package and in the container, use /var/lib/binlogmend.
data_dir: binlogmend-data        # decisions and the archive; without it, nothing is stored

archive:                         # a copy of the primary's binlog; `archive: false` keeps decisions only
  keep: 168h
  max_size: 10GiB

# witness:                       # a replica of this proxy, with whose help twins are settled with no stop
#   address: db2:3306
#   user: witness                # `binlogmend check` names the grants that it lacks
#   password: 'change me'        # or password_file, or password_env; tls as for primary
#   wait: 5m

http:
  listen: 127.0.0.1:9307         # the status page, /healthz, /readyz, /metrics and /status; off unless set

# tls:                           # towards replicas
#   cert: proxy.pem
#   key: proxy-key.pem
#   required: true

schema_evidence: true            # use the primary's keys and triggers to tell twins apart
heal: false                      # true runs FLUSH LOCAL TABLES on the primary after each ALTER, and for tables with id 0

# rules:                         # `binlogmend explain` prints these for a stop
#   - at: mysql-bin.000042:1086
#     rows: [shop.outbox, shop.audit]
#   - between: [shop.orders, shop.history]
#     rows: [shop.orders, shop.history]

# spill_dir: /var/tmp            # for transactions that do not fit in limits.memory

# limits:
#   connections: 1000
#   dumps: 4
#   login_time: 10s
#   login_packet: 64KiB
#   stall_time: 10m
#   event: 1025MiB
#   memory: 32MiB
#   feed: 8MiB
#   spill: 64GiB

log:
  format: text                   # or json
  level: info                    # debug, info, warn or error
