# Both copies share this file, so it must not set server_id.
listen: 0.0.0.0:3307
primary:
  address: db1:3306
  user: repl
  password_file: secrets/primary-password
accounts:
  - user: repl
    password_file: secrets/replica-password
data_dir: /var/lib/binlogmend/data # below the volume's root, which belongs to root
archive:
  keep: 168h
  max_size: 10GiB # below the size of the claim, which holds the decisions too
http:
  listen: 0.0.0.0:9307
limits:
  spill: 16GiB # below the size of the volume, past which the pod is evicted
log:
  format: json
