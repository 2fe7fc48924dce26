# Installs the interpreter itself, after its packages. Run as root.
set -euo pipefail
cd "$(dirname "$0")"

ln -sfn "$PWD" "$(python3 -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/space_interpreter"

npm_cache=$(mktemp -d)
npm ci --prefix node --cache "$npm_cache" --ignore-scripts --no-audit --no-fund --no-update-notifier
rm -r "$npm_cache"
gcc -shared -fPIC -o node/reseed.node node/reseed.c

ln -s /usr/bin/chromium-headless-shell /usr/local/bin/chromium # Where Kaleido looks.
mkdir -p /root/.config/matplotlib
echo 'font.family: sans-serif, Noto Sans CJK JP' > /root/.config/matplotlib/matplotlibrc

# Work that the first cell would otherwise do in every sandbox.
python3 -m compileall -q -x node_modules .
HOME=/root python3 -c 'import matplotlib.pyplot'
