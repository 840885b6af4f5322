"""Grafana's settings. Nothing in it can be seen or changed without the pod's own password."""

DATA_FOLDER = "/var/lib/grafana"
PASSWORD_FILE = "admin-password"

MAKE_PASSWORD = f"""\
set -eu
umask 077
if [ ! -s {PASSWORD_FILE} ]; then
  head -c 24 /dev/urandom | base64 > {PASSWORD_FILE}
fi
test -s {PASSWORD_FILE}
"""
"""An init container's script. A manifest can hold no secret, so each pod makes its own. It lies
beside Grafana's database, which takes the password only when it is created."""

SETTINGS = f"""\
[security]
admin_password = $__file{{{DATA_FOLDER}/{PASSWORD_FILE}}}

[auth.anonymous]
enabled = false

[users]
allow_sign_up = false

[metrics]
enabled = false

[analytics]
reporting_enabled = false
check_for_updates = false
check_for_plugin_updates = false
"""
"""`grafana.ini`. Grafana does not start if the password's file is missing."""
