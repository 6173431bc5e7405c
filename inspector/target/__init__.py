"""The target: ELF files, CPU faults, and packing, building and emulating the bundled firmware."""
