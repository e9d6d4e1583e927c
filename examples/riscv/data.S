/* Each file becomes a `struct file`: its length, then its bytes. */
.macro file name, path
    .balign 4
    .global \name
\name:
    .word 2f - 1f
1:  .incbin "\path"
2:
.endm

    .section .rodata
    file first_image, "build/core/tinyconv.bin"
    file first_input, "build/core/vectors/input.bin"
    file first_expected, "build/core/vectors/expected.bin"
    file second_image, "build/second.bin"
    file second_input, "build/other/vectors/input.bin"
    file second_expected, "build/other/vectors/expected.bin"
    file foreign_image, "build/other/edges.bin"
