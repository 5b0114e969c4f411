"""Text that is stored in files."""


def escape_surrogates(text: str) -> str:
    """Return `text` as valid Unicode, which HDF5 and TOML require and a file name need not be."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
