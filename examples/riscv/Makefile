# Builds the core, two models for it, the firmware and the system, and simulates them.
BITTRUE ?= bittrue
PYTHON ?= python3
VERILATOR ?= verilator
CROSS ?= riscv64-unknown-elf-
PICORV32 ?= $(shell $(PYTHON) -c "import pythondata_cpu_picorv32 as p; print(p.data_file('picorv32.v'))")

FIRST := ../tinyconv.tflite
SECOND := ../edges.toml
CORE := --backend rtl --option memory=external --option bus_bits=32
SOURCES := soc.sv soc_bus.sv soc_ram.sv
VERILATE = $(VERILATOR) --binary --timing --assert --timescale 1ns/1ps waivers.vlt \
  -F build/core/files.f "$(PICORV32)"

run: build/obj/Vsoc build/firmware.hex
	build/obj/Vsoc

build/core/core.json: $(FIRST)
	$(BITTRUE) gen $< $(CORE) --lanes 4 --out build/core
	touch $@

build/second.bin: $(SECOND) build/core/core.json
	$(BITTRUE) compile $< --core build/core --out $@

# This gives the second model's test vectors, and an image for a core that the system lacks.
build/other/core.json: $(SECOND)
	$(BITTRUE) gen $< $(CORE) --lanes 2 --out build/other
	touch $@

build/%.elf: start.S main.c data.S link.ld build/second.bin build/other/core.json \
             $(wildcard build/*/vectors/*.bin)
	$(CROSS)gcc -march=rv32i -mabi=ilp32 -std=c99 -O2 -Wall -Wextra -Werror -ffreestanding -nostdlib $(MAP) \
	  -Ibuild/core/driver -T link.ld -o $@ start.S main.c data.S build/core/driver/bittrue.c -lgcc

build/firmware.hex: build/firmware.elf
	$(CROSS)objcopy -O verilog $< $@

build/obj/Vsoc: $(SOURCES) build/core/core.json
	$(VERILATE) --top-module soc --Mdir $(@D) $(SOURCES)

# The same program on a system that LiteX builds. These addresses are those of litex_soc.py.
litex: build/litex/obj/Vlitex_tb
	cd build/litex && obj/Vlitex_tb

build/litex.elf: MAP := -DREGISTERS=0x90000000u -DCONSOLE=0x80000000u -DRAM_ON_BUS=0 -DINTERRUPT=3

build/litex/obj/Vlitex_tb: litex_soc.py litex_tb.sv build/litex.elf
	$(CROSS)objcopy -O binary build/litex.elf build/litex.bin
	PYTHONPATH=build/core $(PYTHON) litex_soc.py build/litex.bin build/litex
	$(VERILATE) --top-module litex_tb --Mdir $(@D) litex_tb.sv build/litex/litex_soc.v

clean:
	rm -rf build

.PHONY: run litex clean
