# Puts the desktop's programs where the SDK and its examples expect them. Run as root.
set -euo pipefail
cd "$(dirname "$0")"

ln -s /usr/share/novnc /opt/noVNC
ln -sf vnc.html /usr/share/novnc/index.html

# A container cannot make the namespaces of Chromium's own sandbox. --test-type hides the warning.
echo 'export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox --test-type --no-first-run' \
    '--no-default-browser-check --password-store=basic"' > /etc/chromium.d/space
install -D -m 644 firefox.json /etc/firefox/policies/policies.json

stand_in() { # Makes the program $2 answer to the name $1, as a command and for `launch`.
    ln -sf "/usr/bin/$2" "/usr/local/bin/$1"
    sed '/^\[Desktop Entry\]$/a NoDisplay=true' "/usr/share/applications/$3.desktop" \
        > "/usr/share/applications/$1.desktop"
}
stand_in google-chrome chromium chromium
stand_in firefox firefox-esr firefox-esr
stand_in gedit mousepad org.xfce.mousepad

install -m 644 mimeapps.list /etc/xdg/mimeapps.list
printf '%s\n' WebBrowser=firefox FileManager=thunar TerminalEmulator=xfce4-terminal \
    > /etc/xdg/xfce4/helpers.rc
update-desktop-database
