# Puts conda-forge's build of Node $1 ahead of Debian's, which is too old for some agents.
set -euo pipefail
client=$(mktemp -d)
pip install --quiet --no-cache-dir --root-user-action ignore --target "$client" py-rattler==0.28.0
PYTHONPATH=$client python3 - "$client" "nodejs==$1" <<'PYTHON'
import asyncio, os, sys, rattler

async def install(scratch, package):
    index = rattler.Gateway(cache_dir=f"{scratch}/index")
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [package], index, virtual_packages=machine)
    await rattler.install(records, "/opt/node", f"{scratch}/packages", show_progress=False)

asyncio.run(install(*sys.argv[1:]))
os._exit(0)  # One of rattler's threads can crash an interpreter that shuts down in order.
PYTHON
rm -r "$client"
ln -s /opt/node/bin/{node,npm,npx} /usr/local/bin
echo prefix=/usr/local > /opt/node/lib/node_modules/npm/npmrc
