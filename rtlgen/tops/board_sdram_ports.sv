  output logic sdram_clk,
  output logic pad_clk,  // for the one register that each of these needs at its pin
  output logic [2:0] sdram_command,  // RAS#, CAS# and WE#
  output logic [${row_bits}-1:0] sdram_a,
  output logic [${bank_bits}-1:0] sdram_ba,
  output logic [${word_bytes}-1:0] sdram_dqm,
  output logic sdram_drives,
  output logic [8*${word_bytes}-1:0] sdram_written,
  input  logic [8*${word_bytes}-1:0] sdram_read,
