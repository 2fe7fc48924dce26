# The server, for one machine (compose.yaml) or either role of a cluster (examples/eks).
# It has all that sandboxes start from, so a new machine is ready in seconds and needs no internet.

# Any image of Debian 13. Behind a private CA, name one whose /etc/ssl/certs trusts it.
ARG BASE=debian:13-slim

FROM ${BASE} AS host
# Python, and the programs of core/host/packages.py for both runtimes.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        btrfs-progs ca-certificates debian-archive-keyring e2fsprogs iproute2 mmdebstrap mount \
        nftables python3 runc tar util-linux zstd \
    && rm -rf /var/lib/apt/lists/*

FROM host AS build
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends python3-venv
# pip and uv would otherwise trust only the CAs that they bring along.
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON=/opt/space/bin/python PATH=/opt/uv/bin:$PATH
WORKDIR /source
COPY pyproject.toml requirements.lock ./
# As a constraint, the lock gives its versions and hashes without its development tools.
RUN python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --quiet "$(grep -o '^uv==[0-9.]*' requirements.lock)" \
    && python3 -m venv --without-pip /opt/space \
    && uv pip install --quiet --require-hashes --constraints requirements.lock \
        --requirements pyproject.toml --extra conformance
COPY . .
# The gateway and the API role are not root, whatever umask the clone was made with.
RUN uv pip install --quiet --no-deps . && chmod -R a+rX /opt/space

FROM host
COPY --from=build /opt/space /opt/space
# The API role's user. Libraries look its name up.
RUN ln -s /opt/space/bin/space /usr/local/bin/space \
    && groupadd --gid 65532 space \
    && useradd --uid 65532 --gid 65532 --key UID_MAX=65532 --home-dir /tmp --no-log-init space
# The guests' images and kernel, and Firecracker. With `container`, Firecracker is left out.
ARG RUNTIME=firecracker
RUN space setup --images-only --runtime "${RUNTIME}"
EXPOSE 7700
ENTRYPOINT ["space"]
CMD ["serve"]
