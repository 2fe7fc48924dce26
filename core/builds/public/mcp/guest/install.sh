# Installs the gateway in an environment of its own, which no `pip install` disturbs. Run as root.
set -euo pipefail
cd "$(dirname "$0")/.."

python3 -m venv --without-pip venv
pip --python venv install --no-cache-dir --no-deps --only-binary :all: --progress-bar off \
    --root-user-action ignore --requirement space_mcp/requirements.txt
ln -s "$PWD/space_mcp" venv/lib/python3*/site-packages/
python3 -m compileall -q space_mcp

ln -s "$PWD"/venv/bin/{uv,uvx} /usr/local/bin # Many repositories are run with these.
printf '#!/bin/sh\nexec %s -I -m space_mcp.command "$@"\n' "$PWD/venv/bin/python" \
    > /usr/local/bin/mcp-gateway
chmod 755 /usr/local/bin/mcp-gateway
