#!/usr/bin/env python3
"""predict.py MODEL [LIBRARY] calls Lamina's C API through ctypes."""

import ctypes as c
import sys

lamina = c.CDLL(sys.argv[2] if len(sys.argv) > 2 else "liblamina.so.1")
lamina.lamina_open.restype = c.c_void_p
lamina.lamina_output_size.restype = c.c_int64
lamina.lamina_class_name.restype = lamina.lamina_last_error.restype = c.c_char_p

model = c.c_void_p(lamina.lamina_open(sys.argv[1].encode(), None))
if not model:
    sys.exit(lamina.lamina_last_error().decode())

Row = c.c_char_p * 5
names = Row(b"signed up", b"plan", b"monthly fee", b"calls to support", b"paperless")
cells = Row(b"2024-03-17", b"basic", b"27,50", b"4", b"yes")
chances = (c.c_float * lamina.lamina_output_size(model))()
if lamina.lamina_predict_rows(model, names, c.c_int64(5), cells, c.c_int64(1), chances) != 0:
    sys.exit(lamina.lamina_last_error().decode())

for index, chance in enumerate(chances):
    print(lamina.lamina_class_name(model, c.c_int64(index)).decode(), f"{chance:.4f}")
lamina.lamina_close(model)
