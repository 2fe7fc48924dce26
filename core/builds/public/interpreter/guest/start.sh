# Serves port 49999 in the foreground, and again if the server dies. Run as root.
export HOME=/root
unset "${!SUDO_@}"
cd /
while true; do
    python3 -I -m space_interpreter.server
    echo "The interpreter's server ended with status $?. Starting it again." >&2
    sleep 1
done
