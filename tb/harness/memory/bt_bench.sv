// The top of a simulation: a design with the kernel ports, its memories and its monitor.
// The cocotb bench sees only variables marked public, since opening the rest slows Verilator.
//
// Macros: BT_DESIGN is the design's module, BT_STATE and BT_PASS (if defined) the paths of its
// state register and pass counter, and BT_WRITABLE is defined if it has the upload port.
// BT_PROBE and BT_PROBE_LANES, if defined, are the path and the width of the instance that its
// results pass through.
module bt_bench #(
  parameter int unsigned XAddressBits = 1,
  parameter int unsigned YAddressBits = 1
);
  logic        clk          /*verilator public_flat_rw*/ = 1'b0;
  logic        rst          /*verilator public_flat_rw*/ = 1'b1;
  logic        start        /*verilator public_flat_rw*/ = 1'b0;
  int unsigned input_bytes  /*verilator public_flat_rw*/;
  int unsigned output_bytes /*verilator public_flat_rw*/;
  logic        done         /*verilator public_flat_rd*/;
  int unsigned state        /*verilator public_flat_rd*/;
  int unsigned passes       /*verilator public_flat_rd*/;

  logic [XAddressBits-1:0] x_addr;
  logic [YAddressBits-1:0] y_addr;
  logic signed [7:0] x_dout, y_din;
  logic              y_we;

`ifdef BT_WRITABLE
  logic       cfg_valid;
  logic [7:0] cfg_byte;

  bt_bench_stream upload (.clk_i(clk), .valid_o(cfg_valid), .byte_o(cfg_byte));
`endif

  `BT_DESIGN dut (.*);

`ifdef BT_STATE
  assign state = 32'(dut.`BT_STATE);
`endif
`ifdef BT_PASS
  assign passes = 32'(dut.`BT_PASS);
`endif

`ifdef BT_PROBE
  bt_bench_probe #(.Lanes(`BT_PROBE_LANES)) probe (
    .clk_i(clk), .mask_i(dut.`BT_PROBE.mask_q), .bytes_i(dut.`BT_PROBE.bytes_i)
  );
`endif

  bt_bench_input #(.AddressBits(XAddressBits)) x (
    .clk_i(clk), .enable_i(start && !done && 32'(x_addr) < input_bytes),
    .address_i(XAddressBits'(x_addr)), .byte_o(x_dout)
  );

  bt_bench_output #(.AddressBits(YAddressBits)) y (
    .clk_i(clk), .write_i(y_we), .address_i(YAddressBits'(y_addr)), .byte_i(y_din)
  );

  bt_bench_monitor monitor (
    .clk_i(clk), .rst_i(rst), .start_i(start), .done_i(done),
    .x_addr_i(32'(x_addr)), .input_bytes_i(input_bytes),
    .y_addr_i(32'(y_addr)), .output_bytes_i(output_bytes), .y_we_i(y_we)
  );
endmodule
