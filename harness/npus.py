"""The NPUs that can be named, by Vela's accelerator names."""

U55_U65 = (
    *(f"ethos-u55-{macs}" for macs in (32, 64, 128, 256)),
    *(f"ethos-u65-{macs}" for macs in (256, 512)),
)
U85 = tuple(f"ethos-u85-{macs}" for macs in (128, 256, 512, 1024, 2048))
NPUS = U55_U65 + U85
DEFAULT_NPU = "ethos-u55-128"
