# Copies Debian's Python into /usr/local, where pip owns all of it, as in the official Python images.
# apt keeps the original for the packages that depend on it.
set -eu
python=$(readlink /usr/bin/python3)
library=/usr/local/lib/$python
mkdir -p "$library/site-packages" /usr/local/lib/python3/dist-packages
cp -a "/usr/bin/$python" /usr/local/bin
cp -a "/usr/include/$python" /usr/local/include
cp -a "/usr/lib/$python/." "$library"
ln -s "$python" /usr/local/bin/python3
ln -s python3 /usr/local/bin/python

cd "$library"
rm -r EXTERNALLY-MANAGED sitecustomize.py config-*
ln -s "/usr/lib/$python"/config-* .
sed -i "s/prefix_scheme = 'posix_local'/prefix_scheme = 'posix_prefix'/" sysconfig/__init__.py
sed -i '/^    _ensurepip_is_disabled_in_debian_for_system()$/d' ensurepip/__init__.py

# Debian's `site` module is compiled into the program, and looks only in dist-packages.
cat > ../python3/dist-packages/site-packages.pth <<PTH
import site; site.addsitedir("$library/site-packages")
import site, sys; sys.prefix == sys.base_prefix and setattr(site, "getsitepackages", lambda prefixes=None: ["$library/site-packages"])
PTH

/usr/local/bin/python -m ensurepip --default-pip
/usr/local/bin/pip install --no-index --root-user-action ignore /usr/share/python-wheels/setuptools-*
