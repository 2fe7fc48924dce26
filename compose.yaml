# SPACE on one machine: see docs/docker.md. Settings go in .env, as SPACE_* variables.
#
# Sandboxes belong to the machine and not to the container, so that they outlive it.
name: space

services:
  space:
    build: .
    image: space
    restart: unless-stopped
    privileged: true
    # A namespace of pids, and the container's own cgroup, would take sandboxes with them.
    pid: host
    cgroup: host
    # `--listen` then means what it says, and its default stays on loopback.
    network_mode: host
    env_file:
      - { path: .env, required: false }
    environment:
      SPACE_LISTEN: ${SPACE_LISTEN:-127.0.0.1:7700}
      SPACE_DATA_DIR: &data ${SPACE_DATA_DIR:-/var/lib/space}
      SPACE_CACHE_DIR: /var/cache/space # The image's own, whatever .env says.
    volumes:
      # At the same path, since that names the sandboxes' cgroup. Shared, so that the next
      # container finds the store mounted, and does not mount it again while sandboxes write to it.
      - type: bind
        source: *data
        target: *data
        bind: { propagation: rshared, create_host_path: true }
      # The claims on user ids, which every server on the machine shares.
      - /run/space-sandbox:/run/space-sandbox
      # On cgroup v1 an engine shows the container's own cgroup there, even with `cgroup: host`.
      - /sys/fs/cgroup:/sys/fs/cgroup
      # A container's own /dev would lack the loop devices that are made after its start.
      - /dev:/dev
    healthcheck:
      # The port refuses connections until sandboxes can be created, with or without TLS.
      test: [CMD, bash, -c, ": < /dev/tcp/$${SPACE_LISTEN/://}"]
      interval: 5s # Not start_interval, which an engine older than 25 refuses.
      start_period: 5m
