/* One piece from memory_start, then the heap up to memory_end. The command line gives both. */
ENTRY(native_start)
PHDRS { all PT_LOAD; }
SECTIONS {
    .text memory_start : {
        *(.text* .rodata*)
        . = ALIGN(4);
        constructors_start = .;
        KEEP(*(SORT(.init_array.*) .init_array))
        constructors_end = .;
    } :all
    .ARM.extab : { *(.ARM.extab*) }
    .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; }
    .data : { *(.data* .got*) }
    .bss (NOLOAD) : { bss_start = .; *(.bss* COMMON) . = ALIGN(16); bss_end = .; end = .; }
}
