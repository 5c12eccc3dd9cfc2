#!/bin/sh
# The IPMI agents run this in ipmitool's place. With -E, it reads the password from IPMITOOL_PASSWORD.
exec "$AUTOHEAL_IPMITOOL" "$@" -E
