  bt_pkg::to_dma_t unused_dma;

  assign host_waits = 1'b0;

  bt_core #(
${parameters},
    .ReadBack(1),
    .Images({ImageFolder, "/${name}"})
  ) u_core (
    .clk_i(clk), .rst_i(core_rst), .start_i(start), .passes_i(passes), .done_o(done),
    .host_i(host), .host_byte_o(host_byte),
    .in_valid_i(1'b1), .in_ready_o(in_ready), .in_last_o(in_last), .in_byte_i(in_byte),
    .out_valid_o(out_valid), .out_ready_i(1'b1), .out_byte_o(out_byte), .out_last_o(unused_out_last),
    .dma_i('0), .dma_o(unused_dma)
  );
