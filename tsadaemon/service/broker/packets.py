"""MQTT packets to and from bytes, with no I/O.

The mqtt5 library has the packet types and encodes version 5. It does not speak 3.1.1, whose packets are the
same but for their properties and reason codes, so the few that a client needs are translated here.
"""

from typing import NamedTuple

import mqtt5
from mqtt5 import ConnAckPacket, ConnAckReasonCode, DisconnectPacket

Outgoing = (
    mqtt5.ConnectPacket
    | mqtt5.PublishPacket
    | mqtt5.PubAckPacket
    | mqtt5.SubscribePacket
    | mqtt5.UnsubscribePacket
    | mqtt5.PingReqPacket
    | DisconnectPacket
)

FIRST_FAILURE = 0x80  # reason codes from here on are refusals
_CONNACK, _PUBACK, _SUBACK, _UNSUBACK, _PINGRESP = 0x20, 0x40, 0x90, 0xB0, 0xD0
_OLD_CONNACK_CODES = {
    0: ConnAckReasonCode.SUCCESS,
    1: ConnAckReasonCode.UNSUPPORTED_PROTOCOL_VERSION,
    2: ConnAckReasonCode.CLIENT_ID_NOT_VALID,
    3: ConnAckReasonCode.SERVER_UNAVAILABLE,
    4: ConnAckReasonCode.BAD_USER_NAME_OR_PASSWORD,
    5: ConnAckReasonCode.NOT_AUTHORIZED,
}


class MalformedPacket(Exception):
    """The stream cannot be followed any further."""


class Acknowledgement(NamedTuple):
    """A PUBACK, SUBACK or UNSUBACK."""

    packet_id: int
    codes: bytes  # a reason code for the message, or for each filter; none means success


def write(packet: Outgoing, version_5: bool) -> bytes:
    if version_5:
        return packet.write()
    match packet:
        case mqtt5.ConnectPacket():
            return _framed(0x10, _old_connect(packet))
        case mqtt5.PublishPacket():
            packet_id = b"" if packet.packet_id is None else packet.packet_id.to_bytes(2)
            first = 0x30 | int(packet.qos) << 1 | packet.retain
            return _framed(first, _sized(packet.topic) + packet_id + packet.payload)
        case mqtt5.SubscribePacket():
            filters = [_sized(one.pattern) + bytes([int(one.max_qos)]) for one in packet.topic_filters]
            return _framed(0x82, packet.packet_id.to_bytes(2) + b"".join(filters))
        case mqtt5.UnsubscribePacket():
            return _framed(0xA2, packet.packet_id.to_bytes(2) + b"".join(map(_sized, packet.patterns)))
    return packet.write()  # with no reason code, the others are the same in both versions


def read(data: bytes, version_5: bool) -> ConnAckPacket | Acknowledgement | DisconnectPacket | None:
    """One whole packet from a broker, other than a PUBLISH. None for the answer to a ping."""
    try:
        kind, body = data[0], data[variable_integer(data, 1)[1] :]
        if kind == _PINGRESP:
            return None
        if kind == _CONNACK and len(body) == 2:  # also how an older broker refuses version 5
            return ConnAckPacket(reason_code=_OLD_CONNACK_CODES[body[1]])
        if kind in (_PUBACK, _SUBACK, _UNSUBACK):
            # Not through the library: Mosquitto sends codes that the standard does not list for these.
            length, start = variable_integer(body, 2) if version_5 and kind != _PUBACK else (0, 2)
            codes = body[2:3] if kind == _PUBACK else body[start + length :]
            return Acknowledgement(body[0] << 8 | body[1], codes)
        packet, _ = mqtt5.read(memoryview(data))
    except (ValueError, LookupError) as error:
        raise MalformedPacket(str(error)) from None
    if not isinstance(packet, ConnAckPacket | DisconnectPacket):
        raise MalformedPacket(f"an unexpected {type(packet).__name__}")
    return packet


def in_words(code: int) -> str:
    """The name of a refusal's reason code, which means the same in every packet."""
    for kind in (mqtt5.DisconnectReasonCode, mqtt5.PubAckReasonCode, ConnAckReasonCode):
        try:
            return kind(code).name.lower().replace("_", " ")
        except ValueError:
            continue
    return f"reason code {code}"


def variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """Seven bits a byte, lowest first, in up to four bytes. Returns the value and where it ends."""
    value = 0
    for shift in (0, 7, 14, 21):
        byte = data[at]
        value |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return value, at
    raise MalformedPacket("a length of over four bytes")


def _old_connect(packet: mqtt5.ConnectPacket) -> bytes:
    flags, fields = packet.clean_start << 1, [_sized(packet.client_id)]
    if will := packet.will:
        flags |= 0x04 | int(will.qos) << 3 | will.retain << 5
        fields += [_sized(will.topic), _sized(will.payload or b"")]
    for flag, credential in (0x80, packet.username), (0x40, packet.password):
        if credential is not None:
            flags |= flag
            fields.append(_sized(credential))
    return _sized("MQTT") + bytes([4, flags]) + packet.keep_alive.to_bytes(2) + b"".join(fields)


def _sized(field: str | bytes) -> bytes:
    data = field.encode() if isinstance(field, str) else field
    return len(data).to_bytes(2) + data


def _framed(first: int, body: bytes) -> bytes:
    header, length = [first], len(body)
    while length > 0x7F:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + body
