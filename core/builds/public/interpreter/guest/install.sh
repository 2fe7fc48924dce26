# Installs the interpreter into a sandbox of the base template. Run as root.
set -euo pipefail
cd "$(dirname "$0")"

# Packages go into the system's Python, so that cells, `!pip` and commands all see the same ones.
# As in the base template, any user may upgrade them.
(
    umask 000
    pip install --no-cache-dir --no-deps --ignore-installed --only-binary :all: \
        --progress-bar off --root-user-action ignore --requirement requirements.txt
)
ln -sfn "$PWD" "$(python3 -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/space_interpreter"

npm_cache=$(mktemp -d)
npm ci --prefix node --cache "$npm_cache" --ignore-scripts --no-audit --no-fund --no-update-notifier
rm -r "$npm_cache"
gcc -shared -fPIC -o node/reseed.node node/reseed.c

# Work that the first cell would otherwise do in every sandbox.
python3 -m compileall -q -x node_modules .
HOME=/root python3 -c 'import matplotlib.pyplot'
