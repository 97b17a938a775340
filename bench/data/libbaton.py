"""libbaton's tokenizer through ctypes, for comparisons with other libraries."""

import ctypes
from ctypes import POINTER, byref, c_bool, c_char, c_int32, c_size_t, c_void_p
from pathlib import Path
from typing import Any


class Error(ctypes.Structure):
    _fields_ = [("status", ctypes.c_int), ("message", c_char * 1024)]


class Tokenizer:
    def __init__(self, build: Path, path: Path) -> None:
        self.library = ctypes.CDLL(str(build / "libbaton.so"))
        self.handle = c_void_p()
        self.call("baton_tokenizer_load", byref(self.handle), bytes(path))

    def call(self, name: str, *arguments: Any) -> None:
        error = Error()
        if getattr(self.library, name)(*arguments, byref(error)):
            raise ValueError(error.message.decode(errors="replace"))

    def encode(self, text: bytes) -> list[int]:
        ids, count = POINTER(c_int32)(), c_size_t()
        self.call(
            "baton_tokenizer_encode",
            self.handle,
            text,
            c_size_t(len(text)),
            c_bool(True),
            byref(ids),
            byref(count),
        )
        result: list[int] = ids[: count.value]
        self.library.baton_tokens_free(ids)
        return result

    def decode(self, ids: list[int]) -> str:
        text, length = c_void_p(), c_size_t()
        self.call(
            "baton_tokenizer_decode",
            self.handle,
            (c_int32 * len(ids))(*ids),
            c_size_t(len(ids)),
            c_bool(True),
            byref(text),
            byref(length),
        )
        result = ctypes.string_at(text, length.value).decode()
        self.library.baton_string_free(text)
        return result
