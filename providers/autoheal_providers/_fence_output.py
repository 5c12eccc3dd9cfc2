"""Find the cause of a fence agent's failure. Its last line alone is the same for many causes."""

import re
import shlex
from collections.abc import Sequence
from urllib.parse import quote, quote_plus

from autoheal_providers._http import LONGEST_DETAIL, hide

_DEBUG_LINE = re.compile(r"([0-9-]+ [0-9:,]+ )?DEBUG:|[<*] |Cookie:|CSRFPreventionToken:")  # curl's too
_LOG_PREFIX = re.compile(r"^[0-9-]+ [0-9:,]+ [A-Z]+: |^[A-Z]+:root:")
_USAGE_HINT = "Please use '-h' for usage"
# Not "Unable to connect/login to fencing device", which a fault of the network gives too.
_REFUSED_LOGIN = re.compile(
    r"RAKP 2 HMAC is invalid|Invalid user name"  # ipmitool, as is the next
    r"|RAKP [24] message indicates an error : (unauthorized name|invalid integrity check value)"
    r'|HTTP/[0-9.]+"? 401\b|\(HTTP 401\)'  # urllib3 and curl; OpenStack
    r"|(Failed:|Remote returned) 401\b"  # fence_vmware_rest
)
# Only the words that match are shown, because a debug line can hold a session's token.
_OTHER_CAUSE = re.compile(
    r"(RAKP [24] message indicates an error|Error in open session response message) : [\w ]+"
    r"|Authentication type \w+ not supported|Set Session Privilege Level to \w+ failed"
    r"|Unable to establish [\w ./+]+ session|SSL certificate problem: [\w -]+"
    r'|HTTP/[0-9.]+"? [45][0-9][0-9]\b|(Failed:|Remote returned) [45][0-9][0-9]\b'
)


def is_login_refused(lines: Sequence[str]) -> bool:
    return any(map(_REFUSED_LOGIN.search, lines))


def cause_in(lines: Sequence[str], secrets: Sequence[str]) -> str:
    forms = [form(each) for each in secrets for form in (str, shlex.quote, quote, quote_plus)]
    said = (line for line in reversed(lines) if line.strip() and not _DEBUG_LINE.match(line))
    last = next((line for line in said if _USAGE_HINT not in line), "")
    cause = _LOG_PREFIX.sub("", hide(last, forms)).strip()[:LONGEST_DETAIL] or "it printed nothing"
    output = "\n".join(lines)
    found = _REFUSED_LOGIN.search(output) or _OTHER_CAUSE.search(output)
    earlier = hide(found[0], forms).replace('"', "")[:LONGEST_DETAIL] if found else ""
    return cause if earlier in cause else f"{cause} ({earlier})"
