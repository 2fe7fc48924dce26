# Installs Python's packages into the system's Python, so that cells, `!pip` and commands all see
# the same ones. Run as root.
set -euo pipefail
cd "$(dirname "$0")"
umask 000 # As in the base template, any user may upgrade them.

pip config --global --quiet set global.root-user-action ignore # Cells run as root.
pip install --no-cache-dir --no-deps --ignore-installed --only-binary :all: --no-compile \
    --progress-bar off --requirement requirements.txt

# pip would use one core, and spend half of its time on the packages' own tests.
packages=$(python3 -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
python3 -W ignore -m compileall -qq -j 0 -x '/tests/' "$packages" || true # Some files are samples.
