  logic [${input_bits}-1:0]  inputs;
  logic [${output_bits}-1:0] outputs;
  logic unused_shell;

  assign {host_waits, in_ready, in_last, out_valid, out_byte, unused_out_last} = '0;
  assign unused_shell = ^{core_rst, in_byte, ImageFolder};

  bt_player #(
${parameters}
  ) u_player (
    .clk_i(clk), .start_i(start), .steps_i(passes), .done_o(done),
    .host_i(host), .host_byte_o(host_byte), .inputs_o(inputs), .outputs_i(outputs)
  );
  ${dut} u_dut (.bt_clk(clk), .bt_in(inputs), .bt_out(outputs));
