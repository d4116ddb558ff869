"""The bundled prices; see README.md beside this file."""
