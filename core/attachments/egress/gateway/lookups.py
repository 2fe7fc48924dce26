"""Answers a guest's DNS queries. Only the queried name goes upstream, never the guest's message."""

import dns.asyncresolver
import dns.exception
import dns.flags
import dns.message
import dns.opcode
import dns.rdataclass
import dns.resolver
import dns.rrset
from dns.rcode import Rcode
from dns.rdatatype import RdataType

from core.attachments.egress.gateway.dial import admitted
from core.attachments.egress.gateway.tenant import Flow, Refused, Tenant
from core.model.hostnames import host_name

MAX_QUERY = 1232
_TTL = 30
_FORWARDED = {RdataType[name] for name in ("CAA", "CNAME", "MX", "NS", "SOA", "SRV", "TXT")}


async def answer(tenant: Tenant, wire: bytes, *, over_tcp: bool) -> bytes | None:
    """Returns the encoded response, or None if `wire` is not a DNS query."""
    try:
        query = dns.message.from_wire(wire[:MAX_QUERY], question_only=True)
        response = dns.message.make_response(query, recursion_available=True)
    except (dns.exception.DNSException, ValueError):
        return None
    if query.opcode() != dns.opcode.QUERY or len(query.question) != 1:
        response.question = []
        response.set_rcode(Rcode.NOTIMP)
    else:
        response.set_rcode(await _fill_in(tenant, response))
    return response.to_wire(max_size=65535 if over_tcp else 512, prefer_truncation=True)


async def _fill_in(tenant: Tenant, response: dns.message.Message) -> Rcode:
    (question,) = response.question
    text = question.name.to_text(omit_final_dot=True)  # Escapes whatever is not plain text.
    name, flow = host_name(text), Flow("dns", name=text[:300].lower())
    if name is None or question.rdclass != dns.rdataclass.IN:
        tenant.record(flow, "refused", "closed: not a host name")
        return Rcode.NXDOMAIN
    verdict = tenant.judge.lookup(name)
    if verdict.allowed and question.rdtype not in (RdataType.A, *_FORWARDED):
        return Rcode.NOERROR  # Guests have no IPv6, and an HTTPS record could hide the name.
    try:
        if not verdict.allowed:
            raise Refused(verdict.rule)
        if question.rdtype == RdataType.A:
            code = await _add_addresses(tenant, name, response)
        else:
            code = await _add_forwarded(tenant, name, response)
    except Refused as refusal:
        tenant.record(flow, refusal.verdict, str(refusal))
        return Rcode.NXDOMAIN if refusal.verdict == "refused" else Rcode.SERVFAIL
    tenant.record(flow, "allowed", verdict.rule)
    return code


async def _add_addresses(tenant: Tenant, name: str, response: dns.message.Message) -> Rcode:
    if not (addresses := await tenant.resolve(name)):
        return Rcode.NXDOMAIN
    # Do not reveal addresses that no sandbox is allowed to reach.
    reachable, _ = admitted(addresses, lambda address: tenant.within_bounds(name, address))
    if ipv4 := [str(address) for address in reachable if address.version == 4]:
        owner = response.question[0].name
        response.answer.append(dns.rrset.from_text_list(owner, _TTL, "IN", "A", ipv4))
    return Rcode.NOERROR


async def _add_forwarded(tenant: Tenant, name: str, response: dns.message.Message) -> Rcode:
    try:
        async with tenant.looking_up():
            found = await dns.asyncresolver.resolve(
                f"{name}.", response.question[0].rdtype, raise_on_no_answer=False
            )
    except dns.resolver.NXDOMAIN:
        return Rcode.NXDOMAIN
    except (dns.exception.DNSException, OSError):
        return Rcode.SERVFAIL
    response.answer.extend(found.response.answer)
    return Rcode.NOERROR
