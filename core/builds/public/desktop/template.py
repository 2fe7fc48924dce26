"""The recipe for `desktop`. It starts nothing: E2B's desktop SDK does that, by running commands."""

from pathlib import Path

from core.builds.public.template import Copy, PublicTemplate, apt

_SCREEN = "xvfb", "x11-utils", "x11-xserver-utils", "xdotool", "scrot", "xclip"
_STREAM = "x11vnc", "novnc", "websockify", "net-tools"
_XFCE = "xfce4-session", "xfce4-panel", "xfce4-settings", "xfwm4", "xfdesktop4", "dbus-x11"
_LOOKS = "adwaita-icon-theme", "librsvg2-common", "fonts-liberation", "fonts-noto-color-emoji"
_OPENERS = "xdg-utils", "libgtk-3-bin", "libglib2.0-bin", "desktop-file-utils"
_PROGRAMS = "chromium", "firefox-esr", "xfce4-terminal", "thunar", "mousepad", "galculator"
_HOME = "/opt/desktop"

DESKTOP = PublicTemplate(
    "desktop",
    "XFCE with Chromium and Firefox, for the e2b-desktop SDK",
    [
        apt(*_SCREEN, *_STREAM, *_XFCE, *_LOOKS, *_OPENERS, *_PROGRAMS),
        Copy(Path(__file__).with_name("guest"), _HOME),
        f"bash {_HOME}/install.sh",
    ],
    memory_mb=4096,
)
