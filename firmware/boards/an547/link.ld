/* Code in ITCM, variables and stack in DTCM. The job and the arena are in DDR. */
MEMORY {
    ITCM (rx) : ORIGIN = 0x00000000, LENGTH = 512K
    DTCM (rw) : ORIGIN = 0x20000000, LENGTH = 512K
}

ENTRY(reset_handler)

SECTIONS {
    .vectors : { KEEP(*(.vectors)) } > ITCM

    /* Separate output sections, so that their sizes can be read from the image. */
    .text.postprocess : { *postprocess.*.o(.text* .rodata*) } > ITCM
    .text.runtime : { *runtime.*.o(.text* .rodata*) } > ITCM
    .text : { *(.text*) } > ITCM
    .rodata : { *(.rodata*) } > ITCM
    .ARM.exidx : { *(.ARM.exidx*) } > ITCM

    .data : ALIGN(4) { data_start = .; *(.data*) data_end = .; } > DTCM AT > ITCM
    data_load = LOADADDR(.data);
    .bss (NOLOAD) : { bss_start = .; *(.bss* COMMON) bss_end = .; } > DTCM

    .stack (NOLOAD) : ALIGN(8) {
        . += 2K; /* for the fault handler, when the stack has overflowed */
        stack_limit = .;
        . += 16K;
        stack_top = .;
    } > DTCM
}
