// Sends bytes, one a cycle. The driver fills `data` from its start, clears `sent` and sets `length`.
module bt_bench_stream (
  input  logic       clk_i,
  output logic       valid_o,
  output logic [7:0] byte_o
);
  localparam int unsigned Depth /*verilator public*/ = 2 ** 16;

  logic [7:0]  data[Depth] /*verilator public_flat_rw*/;
  int unsigned length      /*verilator public_flat_rw*/ = 0;
  int unsigned sent        /*verilator public_flat_rw*/;

  assign valid_o = sent < length;
  assign byte_o  = data[sent%Depth];

  always_ff @(posedge clk_i) begin
    if (valid_o) sent <= sent + 1;
  end
endmodule
