  logic sdram_clk, pad_clk, sdram_drives;
  logic [2:0] sdram_command;
  logic [$bits(a)-1:0] sdram_a;
  logic [$bits(ba)-1:0] sdram_ba;
  logic [$bits(dqm)-1:0] sdram_dqm;
  logic [$bits(dq)-1:0] sdram_written, sdram_read;

  bt_sdram_pads_ecp5 #(.Outputs($bits({sdram_command, a, ba, dqm})), .DataBits($bits(dq))) u_pads (
    .clk_i(pad_clk), .shifted_i(sdram_clk), .outputs_i({sdram_command, sdram_a, sdram_ba, sdram_dqm}),
    .drives_i(sdram_drives), .data_i(sdram_written), .data_o(sdram_read),
    .clock_pin_o(clock), .pins_o({ras_n, cas_n, we_n, a, ba, dqm}), .data_pins_io(dq)
  );
