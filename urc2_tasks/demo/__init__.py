"""The bundled sample that `urc2 demo` curates."""
