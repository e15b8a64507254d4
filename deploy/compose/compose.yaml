# Set primary.address in config.yaml, then, in this folder:
#
#   PRIMARY_PASSWORD=... REPLICA_PASSWORD=... docker compose up --detach --build
services:
  binlogmend:
    image: binlogmend
    build: ../..
    restart: unless-stopped
    ports:
      - 3307:3307
      - 127.0.0.1:9307:9307
    environment:
      PRIMARY_PASSWORD: ${PRIMARY_PASSWORD:?set it to the password of primary.user}
      REPLICA_PASSWORD: ${REPLICA_PASSWORD:?set it to the password with which replicas log in}
    volumes:
      # The folder, since a mounted file keeps its old text when an editor replaces it.
      - .:/etc/binlogmend:ro
      # A second proxy needs a volume of its own.
      - data:/var/lib/binlogmend
      - spill:/spill
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

volumes:
  data:
  spill:
