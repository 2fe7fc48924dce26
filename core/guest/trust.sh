# Makes programs that carry their own certificate authorities use the system's, in any environment.
# Runs as root while an image is built. Its arguments are more JDKs or Pythons, by their directories.
set -eu

mkdir -p /etc/sudoers.d
cat > /etc/sudoers.d/space-trust <<'SUDOERS'
Defaults env_keep += "SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS"
Defaults env_keep += "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH DENO_CERT"
SUDOERS
chmod 440 /etc/sudoers.d/space-trust

# NSS, and so Chromium, loads its authorities as a library. p11-kit's stand-in reads the system's.
# The diversion also holds if NSS is installed later. Its name is one that ldconfig passes over.
libraries=/usr/lib/x86_64-linux-gnu
if [ -e $libraries/pkcs11/p11-kit-trust.so ] && [ ! -L $libraries/libnssckbi.so ]; then
    dpkg-divert --quiet --local --rename --divert $libraries/nssckbi.distrib \
        --add $libraries/libnssckbi.so
    ln -s pkcs11/p11-kit-trust.so $libraries/libnssckbi.so
fi

teach_python() { # Virtual environments load this file too.
    cat > "$1/sitecustomize.py" <<'PYTHON'
"""Points certifi and gRPC at the system's certificate authorities. Deleting this undoes that."""

import os
import sys

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


class SystemCertifi:
    def find_spec(self, name, path=None, target=None):
        if name == "certifi.core":
            from importlib.machinery import ModuleSpec

            return ModuleSpec(name, self)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        from pathlib import Path

        module.where, module.contents = lambda: BUNDLE, Path(BUNDLE).read_text


sys.meta_path.insert(0, SystemCertifi())
if "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH" not in os.environ:
    os.putenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", BUNDLE)
PYTHON
}

teach_java() { # keytool refuses an alias that it has already.
    for file in /usr/local/share/ca-certificates/*.crt; do
        "$1/bin/keytool" -importcert -noprompt -keystore "$2" -storepass changeit \
            -alias "$(sha256sum < "$file" | cut -c-16)" -file "$file" > /dev/null 2>&1 || true
    done
}

for home in /root /home/*; do
    set -- "$@" "$home"/*conda* "$home"/miniforge* "$home"/.pyenv/versions/* \
        "$home"/.local/share/uv/python/* "$home"/.sdkman/candidates/java/*
done
for prefix in "$@" /usr/local /usr/local/* /opt/* /opt/*/envs/* /opt/java/* /usr/lib/jvm/*; do
    for library in "$prefix"/lib/python3.*; do
        if [ -e "$library/os.py" ] && [ ! -e "$library/sitecustomize.py" ] &&
            [ ! -e "$library/site-packages/sitecustomize.py" ]; then
            teach_python "$library"
        fi
    done
    for store in "$prefix/lib/security/cacerts" "$prefix/jre/lib/security/cacerts"; do
        # A link leads to the store that the distribution keeps in step with the system's.
        if [ -f "$store" ] && [ ! -L "$store" ]; then teach_java "$prefix" "$store"; fi
    done
done
