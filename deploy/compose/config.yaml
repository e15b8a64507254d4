listen: 0.0.0.0:3307
primary:
  address: db1:3306
  user: repl
  password_env: PRIMARY_PASSWORD
accounts:
  - user: repl
    password_env: REPLICA_PASSWORD
data_dir: /var/lib/binlogmend
archive:
  keep: 168h
  max_size: 10GiB
http:
  listen: 0.0.0.0:9307
