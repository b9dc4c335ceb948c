"""Formats that are not read, known by their first bytes so that a message can name them."""

import re

from shrinkcast.files.header import NotATable

START_BYTES = 262
FORMATS = {
    rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01\x00": (
        "a Stata file",
        "in Stata, run: export delimited using table.csv",
    ),
    rb"\$FL[23]|.{40}ASCII SPSS PORT": ("an SPSS file", "in SPSS, choose File > Export > CSV Data"),
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": (
        "a SAS file",
        'in SAS, run: proc export data=NAME outfile="table.csv" dbms=csv; run;',
    ),
    rb"RD[AX][23]\n|X\n\x00\x00\x00[\x02\x03]": (
        "an R data file",
        'in R, run: write.csv(NAME, "table.csv")',
    ),
    rb".{257}ustar": ("a tar archive", "unpack it with tar"),
    rb"ARROW1|FEA1": ("an Arrow or Feather file", "in Python, use Polars' read_ipc and write_csv"),
}


def refuse_foreign(start: bytes) -> None:
    for signature, (name, conversion) in FORMATS.items():
        if re.match(signature, start, re.DOTALL):
            raise NotATable(f"this is {name}, which must first be saved as CSV; {conversion}")
