/* Code in the instruction TCM; data and stack in the data TCM. */
ENTRY(reset)
SECTIONS {
    .text 0x00000000 : { KEEP(*(.vectors)) *(.text* .rodata*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    .bss 0x20000000 (NOLOAD) : { bss_start = .; *(.bss* COMMON) bss_end = .; }
    stack_top = 0x20080000;
    stack_bottom = stack_top - 256K;
}
