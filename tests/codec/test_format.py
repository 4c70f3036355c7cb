"""The bytes of version 1, and the refusal of payloads that are damaged or malformed."""

import zlib

import numpy as np
import pytest

from lowtide.codec import CodecError, TensorInfo, decode, describe, encode, iter_decode
from lowtide.codec.binary import block, deflate, varint
from lowtide.codec.header import write_header

ONE = np.float32(1).tobytes()


def sealed(body):
    return body + zlib.crc32(body).to_bytes(4, "little")


def forged(record, shape=(100,), dtype="float32", exact=False):
    return sealed(b"LTC\x01" + write_header({"a": TensorInfo(shape, dtype, exact)}) + block(record))


@pytest.fixture(scope="module")
def payload():
    rng = np.random.default_rng(0)
    tensors = {
        "layer.dense": rng.laplace(size=(30, 30)).astype(np.float32),
        "layer.sparse": (rng.random(4000) < 0.01).astype(np.float16),
        "layer.flags": np.array([True, False]),
        "layer.steps": np.array(8),
    }
    return encode(tensors, clusters=8)


def test_version_1_byte_for_byte():
    table = "01" + "0177" + "02" + "00" + "0104"  # One tensor: "w", float32, lossy, shape (4,).
    record = (
        "02" + "01" + "000000c0" + "00004040" + "0050" + "0080"
    )  # Codebook -2, 3; mask 0101; labels 1, 0.
    expected = sealed(b"LTC\x01" + bytes.fromhex("0700" + table + "0e" + record))
    assert encode({"w": np.array([1, 3, 0.5, -2], np.float32)}) == expected
    assert decode(expected)["w"].tolist() == [0, 3, 0, -2]


@pytest.mark.parametrize("read", [decode, describe, iter_decode])
def test_every_truncation_and_byte_flip_is_refused(payload, read):
    for at in range(len(payload)):
        with pytest.raises(CodecError):
            read(payload[:at])
        with pytest.raises(CodecError):
            read(payload[:at] + bytes([payload[at] ^ 1 << at % 8]) + payload[at + 1 :])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damage_under_a_valid_checksum_is_refused_or_decodes_as_described(payload):
    body = payload[:-4]
    for at in range(len(body)):
        with pytest.raises(CodecError):
            decode(sealed(body[:at]))
        for flip in (1, 16, 128, 255):
            altered = sealed(body[:at] + bytes([body[at] ^ flip]) + body[at + 1 :])
            try:
                tensors = decode(altered)
            except CodecError:
                continue
            for name, info in describe(altered).items():
                assert (tensors[name].shape, tensors[name].dtype.name) == info[:2]
                assert info.exact or np.isfinite(tensors[name]).all()


def test_an_unknown_version_names_both(payload):
    with pytest.raises(CodecError, match=r"version 7.*version 1"):
        decode(b"LTC\x07" + payload[4:])


@pytest.mark.parametrize("shape", [(2**33,), (2**62, 2**62), (0, 2**62, 2**62)])
def test_an_absurd_size_is_refused_from_the_header(shape):
    with pytest.raises(CodecError, match="limit of 16 GiB"):
        describe(forged(b"\x00", shape))


MALFORMED = {
    "survivors is above": forged(varint(101)),
    "left over": forged(b"\x00\x00"),
    "NaN or Inf": forged(b"\x01\x00" + np.float32("nan").tobytes() + b"\x00\x05\x00"),
    "outside its tensor": forged(b"\x01\x00" + ONE + b"\x00\x64\x00"),
    "longer than their tensor": forged(b"\x01\x00" + ONE + b"\x00\x7f\x00"),
    "too many digits": forged(b"\x01\x00" + ONE + b"\x00\x80" * 6),
    "outside its codebook": forged(b"\x01\x02" + ONE * 3 + b"\x00\x05\x00\xc0"),
    "mask does not match": forged(b"\x01\x00" + ONE + b"\x00\xc0\x00", (8,)),
    "declared length": forged(b"\x01\x00" + ONE + block(deflate(bytes(10**6)))),
    "too short for its symbols": forged(
        varint(10**6) + b"\x00" + ONE + block(deflate(bytes(10**6))), (10**9,)
    ),
    "wrong size": forged(ONE, exact=True),
    "neither 0 nor 1": forged(b"\x02", (), "bool", exact=True),
    "marked lossy": forged(b"\x00", dtype="int32"),
    "appears twice": sealed(b"LTC\x01\x0b\x00\x02" + b"\x01a\x02\x00\x00" * 2),
    "not UTF-8": sealed(b"LTC\x01\x06\x00\x01\x01\xff\x02\x00\x00"),
    "table of tensors is above": sealed(b"LTC\x01" + varint(2**40)),
}


@pytest.mark.parametrize("fault", MALFORMED)
def test_malformed_payloads_are_refused_with_their_fault(fault):
    with pytest.raises(CodecError, match=fault):
        decode(MALFORMED[fault], most_bytes=2**40)
