"""Names that drivers have really given to devices."""

AWKWARD_NAMES = [
    "AMD FX(tm)-8350 Eight-Core Processor           ",
    "Intel(R) Core(TM) i7 CPU         920  @ 2.67GHz",
    "cpu-penryn-Intel(R) Core(TM)2 Duo CPU     T6670  @",
    "pthread-Intel(R) Core(TM) i5-4590S CPU @ 3.00GHz",
    "AMD Radeon RX 6700 XT (navi22, LLVM 15.0.6, DRM 3.48, 5.19.0-43-generic)",
    "AMD PITCAIRN (DRM 2.46.0 / 4.8.0-sabayon, LLVM 4.0.1)",
    "AMD Instinct MI50/MI60",
    "gfx90a:sramecc+:xnack-",
    "Intel(R) UHD Graphics 620 [0x3ea0]",
    "Mali-G610 MC6 r0p0",
    "cpu",
    "Mali-T628\0\0",
]
