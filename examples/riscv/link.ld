ENTRY(start)

PHDRS {
  code PT_LOAD;
  data PT_LOAD;
}

SECTIONS {
  . = 0;
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata* .srodata*) } :code
  .data : { *(.data* .sdata*) } :data
  .bss : ALIGN(4) {
    bss_start = .;
    *(.sbss* .bss*)
    . = ALIGN(4);
    bss_end = .;
  }
  .regions (NOLOAD) : { *(.regions) }
  stack_top = 256K;
  ASSERT(. + 4K <= stack_top, "the program does not fit the RAM")
}
